//! The system's Kerberos library, loaded when first needed.
//!
//! This is the product's only `unsafe` code. The safe bindings need Kerberos headers and libclang
//! to build, over 400 MB of packages, and would make the binary fail to start on hosts without Kerberos.
//!
//! Proof: the signatures are those of RFC 2744 and, for `gss_acquire_cred_from`, of MIT's `gssapi_ext.h`.
//! Every input outlives its call. Every output buffer is copied and released once, and every handle
//! is owned by one `Context`, which is used through `&mut` and releases it on drop. The library is never unloaded.
#![expect(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use hfilegen_fs::Keytab;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    len: usize,
    data: *const u8,
}

#[repr(C)]
struct CredentialStore {
    count: u32,
    /// Pairs of a key and a value.
    elements: *const [*const c_char; 2],
}

const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;
const MUTUAL_SEQUENCE_CONFIDENTIALITY_INTEGRITY: u32 = 2 | 8 | 16 | 32;

static LIBRARY: LazyLock<Result<libloading::Library, String>> = LazyLock::new(|| {
    // SAFETY: its initialisers only set up its own state.
    let library = unsafe { libloading::Library::new("libgssapi_krb5.so.2") };
    library.map_err(|_| "libgssapi_krb5.so.2 is missing; install MIT Kerberos (libgssapi-krb5-2, or krb5-libs)".into())
});

/// Calls a function whose first parameter is the minor status, and gives both statuses.
macro_rules! call {
    ($name:literal $(, $value:expr => $kind:ty)*) => {{
        let mut minor = 0;
        let library = LIBRARY.as_ref().map_err(Clone::clone);
        // SAFETY: see the top of the file.
        let function = library.and_then(|library| unsafe {
            library.get::<unsafe extern "C" fn(*mut u32 $(, $kind)*) -> u32>($name).map_err(|cause| cause.to_string())
        });
        // SAFETY: likewise.
        function.map(|function| (unsafe { function(&raw mut minor $(, $value)*) }, minor))
    }};
}

impl Buffer {
    const EMPTY: Self = Self { len: 0, data: null() };

    fn of(bytes: &[u8]) -> Self {
        Self { len: bytes.len(), data: bytes.as_ptr() }
    }

    /// Copies and releases a buffer that the library filled.
    fn take(mut self) -> Vec<u8> {
        // SAFETY: the library gave `len` bytes at `data`, or no pointer.
        let bytes = if self.data.is_null() {
            Vec::new()
        } else {
            unsafe { std::slice::from_raw_parts(self.data, self.len) }.to_vec()
        };
        let _ = call!("gss_release_buffer", &raw mut self => *mut Buffer);
        bytes
    }
}

/// Gives the major status unless it is an error.
fn check(outcome: Result<(u32, u32), String>) -> Result<u32, String> {
    let (major, minor) = outcome?;
    if major >> 16 == 0 {
        return Ok(major);
    }
    let (code, kind) = if minor == 0 { (major, 1) } else { (minor, 2) };
    let (mut text, mut more) = (Buffer::EMPTY, 0);
    call!("gss_display_status", code => u32, kind => c_int, null_mut() => Handle, &raw mut more => *mut u32, &raw mut text => *mut Buffer)?;
    Err(String::from_utf8_lossy(&text.take()).trim_end_matches('\0').into())
}

/// A name of the library's own default kind, which is a Kerberos principal.
fn import(principal: &str, name: &mut Handle) -> Result<u32, String> {
    let text = Buffer::of(principal.as_bytes());
    check(call!("gss_import_name", &raw const text => *const Buffer, null_mut() => Handle, name => *mut Handle))
}

pub(crate) struct Context {
    context: Handle,
    server: Handle,
    client: Handle,
    credential: Handle,
}

// SAFETY: MIT's handles may move between threads, as long as one uses them at a time.
unsafe impl Send for Context {}

impl Context {
    /// With no keytab, the ticket cache is used.
    pub fn new(server_principal: &str, keytab: Option<&Keytab>) -> Result<Self, String> {
        let mut this = Self { context: null_mut(), server: null_mut(), client: null_mut(), credential: null_mut() };
        import(server_principal, &mut this.server)?;
        if let Some(keytab) = keytab {
            import(&keytab.principal, &mut this.client)?;
            let file = CString::new(keytab.file.as_str()).map_err(|cause| cause.to_string())?;
            // Tickets stay in memory, and are got again when they expire.
            let elements =
                [[c"client_keytab".as_ptr(), file.as_ptr()], [c"ccache".as_ptr(), c"MEMORY:hfilegen".as_ptr()]];
            let store = CredentialStore { count: 2, elements: elements.as_ptr() };
            check(call!(
                "gss_acquire_cred_from", this.client => Handle, u32::MAX => u32, null_mut() => Handle, INITIATE => c_int,
                &raw const store => *const CredentialStore, &raw mut this.credential => *mut Handle,
                null_mut() => *mut Handle, null_mut() => *mut u32
            ))?;
        }
        Ok(this)
    }

    /// The next token for the server, and whether another from it is needed.
    pub fn step(&mut self, from_server: &[u8]) -> Result<(Vec<u8>, bool), String> {
        let (input, mut output) = (Buffer::of(from_server), Buffer::EMPTY);
        let outcome = call!(
            "gss_init_sec_context", self.credential => Handle, &raw mut self.context => *mut Handle, self.server => Handle,
            null_mut() => Handle, MUTUAL_SEQUENCE_CONFIDENTIALITY_INTEGRITY => u32, 0 => u32, null_mut() => Handle,
            &raw const input => *const Buffer, null_mut() => *mut Handle, &raw mut output => *mut Buffer,
            null_mut() => *mut u32, null_mut() => *mut u32
        );
        let token = output.take();
        check(outcome).map(|major| (token, major & CONTINUE_NEEDED != 0))
    }

    pub fn wrap(&mut self, bytes: &[u8], encrypt: bool) -> Result<Vec<u8>, String> {
        let (input, mut output) = (Buffer::of(bytes), Buffer::EMPTY);
        let outcome = call!(
            "gss_wrap", self.context => Handle, encrypt.into() => c_int, 0 => u32, &raw const input => *const Buffer,
            null_mut() => *mut c_int, &raw mut output => *mut Buffer
        );
        let wrapped = output.take();
        check(outcome).map(|_| wrapped)
    }

    /// Also says whether the bytes were encrypted.
    pub fn unwrap(&mut self, bytes: &[u8]) -> Result<(Vec<u8>, bool), String> {
        let (input, mut output, mut was_encrypted) = (Buffer::of(bytes), Buffer::EMPTY, 0);
        let outcome = call!(
            "gss_unwrap", self.context => Handle, &raw const input => *const Buffer, &raw mut output => *mut Buffer,
            &raw mut was_encrypted => *mut c_int, null_mut() => *mut u32
        );
        let plain = output.take();
        match check(outcome)? {
            0 => Ok((plain, was_encrypted != 0)),
            _ => Err("a message was repeated or out of order".into()),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // Each takes a null handle too.
        let _ = call!("gss_delete_sec_context", &raw mut self.context => *mut Handle, null_mut() => *mut Buffer);
        let _ = call!("gss_release_cred", &raw mut self.credential => *mut Handle);
        let _ = call!("gss_release_name", &raw mut self.server => *mut Handle);
        let _ = call!("gss_release_name", &raw mut self.client => *mut Handle);
    }
}
