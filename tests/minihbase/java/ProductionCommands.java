import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyProvider;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.quotas.QuotaSettingsFactory;
import org.apache.hadoop.hbase.quotas.SpaceViolationPolicy;
import org.apache.hadoop.hbase.quotas.ThrottleType;
import org.apache.hadoop.hbase.replication.ReplicationPeerConfig;
import org.apache.hadoop.hbase.security.access.AccessController;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.SnapshotScannerHDFSAclController;
import org.apache.hadoop.hbase.security.access.UserPermission;
import org.apache.hadoop.hbase.security.visibility.CellVisibility;
import org.apache.hadoop.hbase.security.visibility.VisibilityClient;
import org.apache.hadoop.hbase.security.visibility.VisibilityController;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.EnvironmentEdgeManager;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** What production clusters have and a plain one lacks: quotas, ACLs, labels, peers, encryption zones, a clock of its own. */
final class ProductionCommands {
  private static final AtomicLong clockOffset = new AtomicLong();
  private static final byte[] FAMILY = Bytes.toBytes("d");

  /** Before anything starts. */
  static void configure(File dir, Configuration site, List<String> options) {
    if (options.contains("acls")) {
      site.setBoolean("hbase.security.authorization", true);
      for (String kind : List.of("master", "regionserver", "region")) addCoprocessor(site, kind, AccessController.class);
    }
    if (options.contains("acl-sync")) {
      site.setBoolean("hbase.acl.sync.to.hdfs.enable", true);
      addCoprocessor(site, "master", SnapshotScannerHDFSAclController.class);
    }
    if (options.contains("labels")) {
      site.setBoolean("hbase.security.authorization", true);
      for (String kind : List.of("master", "region")) addCoprocessor(site, kind, VisibilityController.class);
    }
    if (options.contains("zone")) site.set("hadoop.security.key.provider.path", "jceks://file" + new File(dir, "keys.jceks"));
    if (site.get("clock") != null) {
      clockOffset.set(site.getLong("clock", 0));
      EnvironmentEdgeManager.injectEdge(() -> System.currentTimeMillis() + clockOffset.get());
    }
  }

  static void addCoprocessor(Configuration conf, String kind, Class<?> coprocessor) {
    String name = "hbase.coprocessor." + kind + ".classes";
    conf.set(name, (conf.get(name, "").isEmpty() ? "" : conf.get(name) + ",") + coprocessor.getName());
  }

  /** Makes HBase's home an encryption zone. */
  static void makeZone(MiniDFSCluster hdfs, DistributedFileSystem fs) throws Exception {
    KeyProvider keys = hdfs.getNamesystem().getProvider();
    keys.createKey("hbase", new KeyProvider.Options(fs.getConf()));
    keys.flush();
    fs.createEncryptionZone(new Path("/user/hbase"), "hbase");
  }

  static void register(CommandLoop loop, LocalHBaseCluster cluster) throws Exception {
    Connection connection = ConnectionFactory.createConnection(cluster.getConfiguration());
    Admin admin = connection.getAdmin();
    loop.on("set-clock", args -> clockOffset.set(Long.parseLong(args[0])));
    // TABLE NAME VALUE
    loop.on("set-on-table", args -> admin.modifyTable(
        TableDescriptorBuilder.newBuilder(admin.getDescriptor(TableName.valueOf(args[0]))).setValue(args[1], args[2]).build()));
    loop.on("disable", args -> admin.disableTable(TableName.valueOf(args[0])));
    // TABLE END, for the rows that have a cell from before that time
    loop.on("rows-before", args -> {
      try (ResultScanner rows = connection.getTable(TableName.valueOf(args[0]))
          .getScanner(new Scan().setTimeRange(0, Long.parseLong(args[1])))) {
        for (Result row : rows) {
          row.listCells().forEach(cell -> loop.out.println(Bytes.toString(row.getRow()) + "\t" + Bytes.toString(CellUtil.cloneQualifier(cell))));
        }
      }
    });
    // TABLE PREFIX COUNT
    loop.on("delete-many", args -> {
      List<Delete> deletes = new ArrayList<>();
      for (int i = 0; i < Integer.parseInt(args[2]); i++) deletes.add(new Delete(Bytes.toBytes(args[1] + i)));
      connection.getTable(TableName.valueOf(args[0])).delete(deletes);
    });
    // TABLE ROW VALUE [LABEL], as the application would: the server stamps it.
    loop.on("put-now", args -> {
      Put put = new Put(Bytes.toBytes(args[1])).addColumn(FAMILY, Bytes.toBytes("v"), Bytes.toBytes(args[2]));
      if (args.length > 3) put.setCellVisibility(new CellVisibility(args[3]));
      connection.getTable(TableName.valueOf(args[0])).put(put);
    });

    // TABLE ROW VALUE USER, who may read this cell
    loop.on("put-with-acl", args -> connection.getTable(TableName.valueOf(args[0])).put(new Put(Bytes.toBytes(args[1]))
        .addColumn(FAMILY, Bytes.toBytes("v"), Bytes.toBytes(args[2])).setACL(args[3], new Permission(Permission.Action.READ))));

    // ID CLUSTER_KEY
    loop.on("add-peer", args -> admin.addReplicationPeer(args[0], ReplicationPeerConfig.newBuilder().setClusterKey(args[1]).build()));
    // TABLE REQUESTS_A_SECOND
    loop.on("throttle", args -> admin.setQuota(QuotaSettingsFactory.throttleTable(
        TableName.valueOf(args[0]), ThrottleType.REQUEST_NUMBER, Long.parseLong(args[1]), TimeUnit.SECONDS)));
    // TABLE BYTES
    loop.on("limit-space", args -> admin.setQuota(QuotaSettingsFactory.limitTableSpace(
        TableName.valueOf(args[0]), Long.parseLong(args[1]), SpaceViolationPolicy.NO_INSERTS)));
    // USER ACTIONS TABLE [FAMILY [QUALIFIER]]
    loop.on("grant-on", args -> {
      Permission.Builder permission = Permission.newBuilder(TableName.valueOf(args[2])).withActionCodes(Bytes.toBytes(args[1]));
      if (args.length > 3) permission.withFamily(Bytes.toBytes(args[3]));
      if (args.length > 4) permission.withQualifier(Bytes.toBytes(args[4]));
      admin.grant(new UserPermission(args[0], permission.build()), true);
    });
    // USER LABEL
    loop.on("give-label", args -> {
      try {
        VisibilityClient.addLabel(connection, args[1]);
        VisibilityClient.setAuths(connection, new String[] {args[1]}, args[0]);
      } catch (Throwable failure) {
        throw new Exception(failure);
      }
    });
  }
}
