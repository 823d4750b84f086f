//! Protobuf messages, declared by the fields that we use.

/// Each field is `name: Type = [prost's attributes]`. The calling crate must depend on `prost`.
#[macro_export]
macro_rules! messages {
    ($($name:ident { $($field:ident: $kind:ty = [$($how:tt)+]),* $(,)? })+) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub struct $name {
            $(#[prost($($how)+)] pub $field: $kind),*
        }
    )+};
}
