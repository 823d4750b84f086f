//! The fields that we use of HBase 2's protobuf messages, under HBase's own names.

use hfilegen_base::messages;

pub(crate) const REGION_NAME: i32 = 1;
pub(crate) const PUT: i32 = 2;
pub(crate) const DELETE: i32 = 3;
pub(crate) const USE_DEFAULT: i32 = 0;
pub(crate) const SYNC_WAL: i32 = 3;
pub(crate) const REGION_OPEN: i32 = 3;
pub(crate) const TABLE_ENABLED: i32 = 0;
pub(crate) const TABLE_ENABLING: i32 = 3;
pub(crate) const PROCEDURE_RUNNING: i32 = 1;
pub(crate) const PREAD: i32 = 2;
pub(crate) const LIVE_SERVERS: i32 = 2;
pub(crate) const MASTER_COPROCESSORS: i32 = 6;
pub(crate) const AUTHORIZATION: i32 = 2;
pub(crate) const CELL_VISIBILITY: i32 = 4;
pub(crate) const TABLE_PERMISSION: i32 = 3;
pub(crate) const TOP_HALF: i32 = 0;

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
        region_id: u64 = [uint64, required, tag = 1],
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

// ClusterStatus.proto, AccessControl.proto and Replication.proto, with the master's calls for them.
messages! {
    GetClusterStatusRequest { options: Vec<i32> = [int32, repeated, packed = "false", tag = 1] }
    Coprocessor { name: String = [string, required, tag = 1] }
    ServerLoad {
        coprocessors: Vec<Coprocessor> = [message, repeated, tag = 6],
        report_end_time: u64 = [uint64, required, tag = 8],
    }
    LiveServerInfo { server_load: ServerLoad = [message, required, tag = 2] }
    ClusterStatus {
        live_servers: Vec<LiveServerInfo> = [message, repeated, tag = 2],
        master_coprocessors: Vec<Coprocessor> = [message, repeated, tag = 6],
    }
    GetClusterStatusResponse { cluster_status: ClusterStatus = [message, required, tag = 1] }
    SecurityCapabilitiesResponse { capabilities: Vec<i32> = [int32, repeated, tag = 1] }
    TablePermission {
        table_name: TableName = [message, required, tag = 1],
        family: Option<String> = [string, optional, tag = 2],
        action: i32 = [int32, required, tag = 4],
    }
    Permission { kind: i32 = [int32, required, tag = 1], table_permission: TablePermission = [message, required, tag = 4] }
    HasUserPermissionsRequest { permission: Vec<Permission> = [message, repeated, tag = 2] }
    HasUserPermissionsResponse { has_user_permission: Vec<bool> = [bool, repeated, tag = 1] }
    TableCf { table_name: TableName = [message, required, tag = 1], families: Vec<Vec<u8>> = [bytes, repeated, tag = 2] }
    ReplicationPeer {
        clusterkey: String = [string, required, tag = 1],
        replication_endpoint_impl: String = [string, required, tag = 2],
        table_cfs: Vec<TableCf> = [message, repeated, tag = 5],
        namespaces: Vec<String> = [string, repeated, tag = 6],
        replicate_all: Option<bool> = [bool, optional, tag = 8],
        exclude_table_cfs: Vec<TableCf> = [message, repeated, tag = 9],
        exclude_namespaces: Vec<String> = [string, repeated, tag = 10],
    }
    ReplicationPeerDescription { id: String = [string, required, tag = 1], config: ReplicationPeer = [message, required, tag = 3] }
    ListReplicationPeersResponse { peer_desc: Vec<ReplicationPeerDescription> = [message, repeated, tag = 1] }
}

// Snapshot.proto, FS.proto and the master's calls. `SnapshotRequest` serves for taking, awaiting and deleting one.
messages! {
    SnapshotDescription {
        name: String = [string, required, tag = 1],
        table: Option<String> = [string, optional, tag = 2],
        creation_time: Option<i64> = [int64, optional, tag = 3],
        version: Option<i32> = [int32, optional, tag = 5],
        ttl: Option<i64> = [int64, optional, tag = 8],
    }
    SnapshotRequest { snapshot: SnapshotDescription = [message, required, tag = 1] }
    IsSnapshotDoneResponse { done: bool = [bool, required, tag = 1] }
    GetCompletedSnapshotsResponse { snapshots: Vec<SnapshotDescription> = [message, repeated, tag = 1] }
    Reference { splitkey: Vec<u8> = [bytes, required, tag = 1], range: i32 = [int32, required, tag = 2] }
    StoreFile { name: String = [string, required, tag = 1], reference: Option<Reference> = [message, optional, tag = 2] }
    FamilyFiles { family_name: String = [string, required, tag = 1], store_files: Vec<StoreFile> = [message, repeated, tag = 2] }
    SnapshotRegionManifest {
        region_info: RegionInfo = [message, required, tag = 2],
        family_files: Vec<FamilyFiles> = [message, repeated, tag = 3],
    }
    SnapshotDataManifest {
        table_schema: TableSchema = [message, required, tag = 1],
        region_manifests: Vec<SnapshotRegionManifest> = [message, repeated, tag = 2],
    }
}

// Client.proto. Cells travel after the message, in a cell block.
messages! {
    Column { family: Vec<u8> = [bytes, required, tag = 1] }
    Get {
        row: Vec<u8> = [bytes, required, tag = 1],
        column: Vec<Column> = [message, repeated, tag = 2],
        attribute: Vec<Pair> = [message, repeated, tag = 3],
        time_range: Option<TimeRange> = [message, optional, tag = 5],
        max_versions: u32 = [uint32, required, tag = 6],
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
    Filter { name: String = [string, required, tag = 1], serialized_filter: Vec<u8> = [bytes, required, tag = 2] }
    Scan {
        column: Vec<Column> = [message, repeated, tag = 1],
        attribute: Vec<Pair> = [message, repeated, tag = 2],
        start_row: Vec<u8> = [bytes, required, tag = 3],
        stop_row: Vec<u8> = [bytes, required, tag = 4],
        filter: Option<Filter> = [message, optional, tag = 5],
        time_range: Option<TimeRange> = [message, optional, tag = 6],
        max_versions: u32 = [uint32, required, tag = 7],
        cache_blocks: bool = [bool, required, tag = 8],
        max_result_size: u64 = [uint64, required, tag = 10],
        read_type: i32 = [int32, required, tag = 23],
    }
    ScanRequest {
        region: Option<RegionSpecifier> = [message, optional, tag = 1],
        scan: Option<Scan> = [message, optional, tag = 2],
        scanner_id: Option<u64> = [uint64, optional, tag = 3],
        number_of_rows: u32 = [uint32, required, tag = 4],
        close_scanner: bool = [bool, required, tag = 5],
        client_handles_partials: bool = [bool, required, tag = 7],
        client_handles_heartbeats: bool = [bool, required, tag = 8],
        limit_of_rows: u32 = [uint32, required, tag = 11],
    }
    ScanResponse {
        cells_per_result: Vec<u32> = [uint32, repeated, tag = 1],
        scanner_id: Option<u64> = [uint64, optional, tag = 2],
        more_results: bool = [bool, required, tag = 3],
        partial_flag_per_result: Vec<bool> = [bool, repeated, tag = 7],
        more_results_in_region: Option<bool> = [bool, optional, tag = 8],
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
        replicate: bool = [bool, required, tag = 8],
    }
    BulkLoadHFileResponse { loaded: bool = [bool, required, tag = 1] }
}

impl From<&hfilegen_base::TableName> for TableName {
    fn from(name: &hfilegen_base::TableName) -> Self {
        let (namespace, qualifier) = name.parts();
        Self { namespace: namespace.into(), qualifier: qualifier.into() }
    }
}
