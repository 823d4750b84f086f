//! The fields that we use of HBase 2's protobuf messages, under HBase's own names.

macro_rules! messages {
    ($($name:ident { $($field:ident: $kind:ty = [$($how:tt)+]),* $(,)? })+) => {$(
        #[derive(Clone, PartialEq, prost::Message)]
        pub(crate) struct $name {
            $(#[prost($($how)+)] pub $field: $kind),*
        }
    )+};
}

pub(super) const REGION_NAME: i32 = 1;
pub(super) const PUT: i32 = 2;
pub(super) const DELETE: i32 = 3;
pub(super) const SYNC_WAL: i32 = 3;
pub(super) const REGION_OPEN: i32 = 3;
pub(super) const TABLE_ENABLED: i32 = 0;
pub(super) const TABLE_ENABLING: i32 = 3;
pub(super) const PROCEDURE_RUNNING: i32 = 1;

// RPC.proto
messages! {
    UserInformation { effective_user: String = [string, required, tag = 1] }
    VersionInfo {
        version: String = [string, required, tag = 1],
        url: String = [string, required, tag = 2],
        revision: String = [string, required, tag = 3],
        user: String = [string, required, tag = 4],
        date: String = [string, required, tag = 5],
        src_checksum: String = [string, required, tag = 6],
        version_major: u32 = [uint32, required, tag = 7],
        version_minor: u32 = [uint32, required, tag = 8],
    }
    ConnectionHeader {
        user_info: Option<UserInformation> = [message, optional, tag = 1],
        service_name: String = [string, required, tag = 2],
        cell_block_codec_class: String = [string, required, tag = 3],
        version_info: VersionInfo = [message, required, tag = 5],
    }
    CellBlockMeta { length: u32 = [uint32, required, tag = 1] }
    RequestHeader {
        call_id: u32 = [uint32, required, tag = 1],
        method_name: String = [string, required, tag = 3],
        request_param: bool = [bool, required, tag = 4],
        cell_block_meta: Option<CellBlockMeta> = [message, optional, tag = 5],
        timeout: u32 = [uint32, required, tag = 7],
    }
    ExceptionResponse {
        exception_class_name: String = [string, required, tag = 1],
        stack_trace: String = [string, required, tag = 2],
        do_not_retry: bool = [bool, required, tag = 5],
    }
    ResponseHeader {
        call_id: u32 = [uint32, required, tag = 1],
        exception: Option<ExceptionResponse> = [message, optional, tag = 2],
    }
    Empty {}
}

// HBase.proto. A `Pair` is any of its pairs of a name and a value, which are alike on the wire.
messages! {
    Pair { name: Vec<u8> = [bytes, required, tag = 1], value: Vec<u8> = [bytes, required, tag = 2] }
    TableName { namespace: String = [string, required, tag = 1], qualifier: String = [string, required, tag = 2] }
    ServerName { host_name: String = [string, required, tag = 1], port: u32 = [uint32, required, tag = 2] }
    ColumnFamilySchema {
        name: Vec<u8> = [bytes, required, tag = 1],
        attributes: Vec<Pair> = [message, repeated, tag = 2],
        configuration: Vec<Pair> = [message, repeated, tag = 3],
    }
    TableSchema {
        table_name: TableName = [message, required, tag = 1],
        attributes: Vec<Pair> = [message, repeated, tag = 2],
        column_families: Vec<ColumnFamilySchema> = [message, repeated, tag = 3],
    }
    TableState { state: i32 = [int32, required, tag = 1] }
    RegionInfo {
        start_key: Vec<u8> = [bytes, required, tag = 3],
        end_key: Vec<u8> = [bytes, required, tag = 4],
        offline: bool = [bool, required, tag = 5],
        split: bool = [bool, required, tag = 6],
        replica_id: i32 = [int32, required, tag = 7],
    }
    RegionSpecifier { kind: i32 = [int32, required, tag = 1], value: Vec<u8> = [bytes, required, tag = 2] }
    RegionLocation {
        region_info: RegionInfo = [message, required, tag = 1],
        server_name: Option<ServerName> = [message, optional, tag = 2],
    }
    TimeRange { from: u64 = [uint64, required, tag = 1], to: u64 = [uint64, required, tag = 2] }
}

// ZooKeeper.proto and Registry.proto. `ServerAddress` serves for Master, MetaRegionServer and GetActiveMasterResponse.
messages! {
    ServerAddress { server: Option<ServerName> = [message, optional, tag = 1], state: Option<i32> = [int32, optional, tag = 3] }
    ClusterId { cluster_id: String = [string, required, tag = 1] }
    GetMetaRegionLocationsResponse { meta_locations: Vec<RegionLocation> = [message, repeated, tag = 1] }
}

// Master.proto and Admin.proto
messages! {
    GetTableDescriptorsRequest { table_names: Vec<TableName> = [message, repeated, tag = 1] }
    GetTableDescriptorsResponse { table_schema: Vec<TableSchema> = [message, repeated, tag = 1] }
    NamespaceDescriptor { name: String = [string, required, tag = 1] }
    CreateNamespaceRequest { descriptor: NamespaceDescriptor = [message, required, tag = 1] }
    CreateTableRequest {
        table_schema: TableSchema = [message, required, tag = 1],
        split_keys: Vec<Vec<u8>> = [bytes, repeated, tag = 2],
        nonce_group: u64 = [uint64, required, tag = 3],
        nonce: u64 = [uint64, required, tag = 4],
    }
    GetStoreFileRequest { region: RegionSpecifier = [message, required, tag = 1], family: Vec<u8> = [bytes, required, tag = 2] }
    GetStoreFileResponse { store_file: Vec<String> = [string, repeated, tag = 1] }
    Procedure { proc_id: u64 = [uint64, required, tag = 1] }
    GenericExceptionMessage { class_name: String = [string, required, tag = 1], message: String = [string, required, tag = 2] }
    ForeignExceptionMessage { generic_exception: GenericExceptionMessage = [message, required, tag = 2] }
    GetProcedureResultResponse {
        state: i32 = [int32, required, tag = 1],
        exception: Option<ForeignExceptionMessage> = [message, optional, tag = 5],
    }
}

// Client.proto. Cells travel after the message, in a cell block.
messages! {
    Column { family: Vec<u8> = [bytes, required, tag = 1] }
    Get {
        row: Vec<u8> = [bytes, required, tag = 1],
        column: Vec<Column> = [message, repeated, tag = 2],
        attribute: Vec<Pair> = [message, repeated, tag = 3],
        filter: Option<Pair> = [message, optional, tag = 4],
        time_range: Option<TimeRange> = [message, optional, tag = 5],
        max_versions: Option<u32> = [uint32, optional, tag = 6],
        cache_blocks: bool = [bool, required, tag = 7],
    }
    MutationProto {
        row: Vec<u8> = [bytes, required, tag = 1],
        mutate_type: i32 = [int32, required, tag = 2],
        durability: i32 = [int32, required, tag = 6],
        associated_cell_count: i32 = [int32, required, tag = 8],
    }
    Action {
        index: u32 = [uint32, required, tag = 1],
        mutation: Option<MutationProto> = [message, optional, tag = 2],
        get: Option<Get> = [message, optional, tag = 3],
    }
    RegionAction { region: RegionSpecifier = [message, required, tag = 1], action: Vec<Action> = [message, repeated, tag = 3] }
    MultiRequest { region_action: RegionAction = [message, required, tag = 1] }
    RowResult { associated_cell_count: i32 = [int32, required, tag = 2] }
    ResultOrException {
        index: u32 = [uint32, required, tag = 1],
        result: Option<RowResult> = [message, optional, tag = 2],
        exception: Option<Pair> = [message, optional, tag = 3],
    }
    RegionActionResult {
        result_or_exception: Vec<ResultOrException> = [message, repeated, tag = 1],
        exception: Option<Pair> = [message, optional, tag = 2],
    }
    MultiResponse { region_action_result: RegionActionResult = [message, required, tag = 1] }
    Scan {
        column: Vec<Column> = [message, repeated, tag = 1],
        attribute: Vec<Pair> = [message, repeated, tag = 2],
        start_row: Vec<u8> = [bytes, required, tag = 3],
        stop_row: Vec<u8> = [bytes, required, tag = 4],
        filter: Option<Pair> = [message, optional, tag = 5],
        time_range: Option<TimeRange> = [message, optional, tag = 6],
        max_versions: Option<u32> = [uint32, optional, tag = 7],
        cache_blocks: bool = [bool, required, tag = 8],
        max_result_size: u64 = [uint64, required, tag = 10],
    }
    ScanRequest {
        region: RegionSpecifier = [message, required, tag = 1],
        scan: Scan = [message, required, tag = 2],
        number_of_rows: u32 = [uint32, required, tag = 4],
        close_scanner: bool = [bool, required, tag = 5],
    }
    ScanResponse {
        cells_per_result: Vec<u32> = [uint32, repeated, tag = 1],
        more_results_in_region: bool = [bool, required, tag = 8],
    }
    PrepareBulkLoadRequest { table_name: TableName = [message, required, tag = 1], region: RegionSpecifier = [message, required, tag = 2] }
    PrepareBulkLoadResponse { bulk_token: String = [string, required, tag = 1] }
    CleanupBulkLoadRequest { bulk_token: String = [string, required, tag = 1], region: RegionSpecifier = [message, required, tag = 2] }
    DelegationToken {
        identifier: Vec<u8> = [bytes, required, tag = 1],
        password: Vec<u8> = [bytes, required, tag = 2],
        kind: String = [string, required, tag = 3],
        service: String = [string, required, tag = 4],
    }
    FamilyPath { family: String = [string, required, tag = 1], path: String = [string, required, tag = 2] }
    BulkLoadHFileRequest {
        region: RegionSpecifier = [message, required, tag = 1],
        family_path: Vec<FamilyPath> = [message, repeated, tag = 2],
        assign_seq_num: bool = [bool, required, tag = 3],
        fs_token: Option<DelegationToken> = [message, optional, tag = 4],
        bulk_token: String = [string, required, tag = 5],
        copy_file: bool = [bool, required, tag = 6],
    }
    BulkLoadHFileResponse { loaded: bool = [bool, required, tag = 1] }
}
