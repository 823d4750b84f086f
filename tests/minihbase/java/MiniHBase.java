import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.security.PrivilegedExceptionAction;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hbase.HBaseConfiguration;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.zookeeper.MiniZooKeeperCluster;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Usage: MiniHBase DIR [NAME=VALUE]... [kerberos=PROTECTION] [clock=MILLISECONDS] [WORD]...
 *
 * <p>Without Kerberos, HDFS belongs to the user hdfs and HBase runs as hbase, so neither HBase nor
 * a client is the superuser. "clock" is how far HBase's clock is ahead of the host's. The words:
 * "hdfs-only"; "ha" gives HDFS two NameNodes; "detached" ignores standard input; "acls" and "labels" guard the cells;
 * "acl-sync" turns HBase's READ grants into HDFS ACLs; "zone" puts HBase's files in an encryption zone, and "viewfs"
 * behind a mount table.
 */
public final class MiniHBase {
  private static final String NAME_SERVICE = "ns1";

  public static void main(String[] args) {
    try {
      start(new File(args[0]).getAbsoluteFile(), Arrays.asList(args).subList(1, args.length));
    } catch (Throwable error) {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
    }
  }

  private static void start(File dir, List<String> options) throws Exception {
    CommandLoop loop = new CommandLoop();
    System.setProperty("HADOOP_USER_NAME", "hbase");
    DefaultMetricsSystem.setMiniClusterMode(true);
    // What clients are told; servers get more.
    Configuration site = new Configuration(false);
    site.set("dfs.replication", "1");
    site.set("hfilegen.harmless.coprocessors", "LoadTrap,CallWatcher");
    site.set("hbase.io.compress.zstd.codec", HBaseConfiguration.create().get("hbase.io.compress.zstd.codec"));
    for (String option : options) {
      String[] setting = option.split("=", 2);
      if (setting.length == 2) site.set(setting[0], setting[1]);
    }

    boolean secure = site.get("kerberos") != null;
    if (secure) Kerberos.enable(dir, site, site.get("kerberos"));
    ProductionCommands.configure(dir, site, options);
    UserGroupInformation superuser = secure ? UserGroupInformation.getLoginUser() : UserGroupInformation.createRemoteUser("hdfs");
    MiniDFSCluster hdfs = superuser.doAs(
        (PrivilegedExceptionAction<MiniDFSCluster>) () -> startHdfs(dir, site, options.contains("ha")));
    FileSystem fs = superuser.doAs(
        (PrivilegedExceptionAction<FileSystem>) () -> FileSystem.get(serverConfiguration(dir, site)));
    for (String user : List.of("hbase", "alice", "bob", System.getProperty("user.name"))) {
      Path home = new Path("/user", user);
      fs.mkdirs(home);
      fs.setOwner(home, user, user);
    }
    fs.mkdirs(new Path("/tmp"));
    fs.setPermission(new Path("/tmp"), new FsPermission((short) 01777));
    HdfsCommands.register(loop, hdfs, fs, superuser);
    LoadTrap.register(loop);
    CallWatcher.register(loop);
    if (options.contains("zone")) ProductionCommands.makeZone(hdfs, (DistributedFileSystem) fs);

    if (!options.contains("hdfs-only")) {
      LocalHBaseCluster hbase = startHBase(dir, site, options.contains("viewfs"));
      new StoreCommands(loop, new TableCommands(loop, hbase));
      ProductionCommands.register(loop, hbase);
    }
    File conf = new File(dir, "conf");
    conf.mkdirs();
    for (String name : List.of("core-site.xml", "hdfs-site.xml", "hbase-site.xml")) {
      try (OutputStream out = new FileOutputStream(new File(conf, name))) {
        site.writeXml(out);
      }
    }
    loop.out.println(site.get("fs.defaultFS"));
    loop.ready();
    if (options.contains("detached")) Thread.currentThread().join();
    loop.serve();
  }

  private static Configuration serverConfiguration(File dir, Configuration site) {
    Configuration conf = HBaseConfiguration.create();
    conf.set("hadoop.tmp.dir", new File(dir, "tmp").getPath());
    conf.set("hbase.tmp.dir", new File(dir, "tmp").getPath());
    conf.set(MiniDFSCluster.HDFS_MINIDFS_BASEDIR, new File(dir, "hdfs").getPath());
    conf.set("hadoop.user.group.static.mapping.overrides", "hdfs=hdfs;hbase=hbase;alice=alice;bob=bob");
    for (String server : List.of("master", "regionserver")) {
      conf.set("hbase." + server + ".ipc.address", "127.0.0.1");
      conf.setInt("hbase." + server + ".port", 0);
      conf.setInt("hbase." + server + ".info.port", -1);
    }
    conf.set("hbase.master.hostname", "localhost");
    conf.set("hbase.unsafe.regionserver.hostname", "localhost");
    conf.setInt("hbase.master.wait.on.regionservers.mintostart", 2);
    conf.setInt("hbase.master.wait.on.regionservers.interval", 200);
    conf.setInt("hbase.regionserver.msginterval", 200);
    conf.setInt("hbase.client.pause", 30);
    conf.setInt("hbase.procedure.remote.dispatcher.delay.msec", 10);
    conf.set("hbase.coprocessor.user.region.classes", LoadTrap.class.getName());
    conf.set("hbase.crypto.keyprovider", "org.apache.hadoop.hbase.io.crypto.KeyProviderForTesting");
    conf.setInt("hbase.lease.recovery.first.pause", 200);
    conf.setBoolean("dfs.namenode.acls.enabled", true);
    for (Map.Entry<String, String> setting : site) conf.set(setting.getKey(), setting.getValue());
    ProductionCommands.addCoprocessor(conf, "region", CallWatcher.class);
    return conf;
  }

  private static MiniDFSCluster startHdfs(File dir, Configuration site, boolean ha) throws Exception {
    MiniDFSCluster.Builder builder = new MiniDFSCluster.Builder(serverConfiguration(dir, site));
    if (ha) builder.nnTopology(MiniDFSNNTopology.simpleHATopology());
    MiniDFSCluster hdfs = builder.build();
    if (ha) {
      hdfs.transitionToActive(0);
      site.set("dfs.nameservices", NAME_SERVICE);
      // The space is as people type it.
      site.set("dfs.ha.namenodes." + NAME_SERVICE, "nn0, nn1");
      for (int i = 0; i < 2; i++) {
        site.set("dfs.namenode.rpc-address." + NAME_SERVICE + ".nn" + i, "localhost:" + hdfs.getNameNodePort(i));
      }
      site.set("dfs.client.failover.proxy.provider." + NAME_SERVICE,
          "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider");
    }
    site.set("fs.defaultFS", "hdfs://" + (ha ? NAME_SERVICE : "localhost:" + hdfs.getNameNodePort()));
    hdfs.waitClusterUp();
    return hdfs;
  }

  private static LocalHBaseCluster startHBase(File dir, Configuration site, boolean viewfs) throws Exception {
    int port = new MiniZooKeeperCluster(serverConfiguration(dir, site)).startup(new File(dir, "zookeeper"));
    site.set("hbase.zookeeper.quorum", "127.0.0.1");
    site.setInt("hbase.zookeeper.property.clientPort", port);
    site.set("hbase.rootdir", site.get("fs.defaultFS") + "/user/hbase/root");
    if (viewfs) {
      site.set("fs.viewfs.mounttable.mini.link./user", site.get("fs.defaultFS") + "/user");
      site.set("hbase.rootdir", "viewfs://mini/user/hbase/root");
      site.set("hbase.wal.dir", site.get("fs.defaultFS") + "/user/hbase/wal");
    }
    LocalHBaseCluster hbase = new LocalHBaseCluster(serverConfiguration(dir, site), 1, 2);
    hbase.startup();
    site.set("hbase.masters", "localhost:" + hbase.getActiveMaster().getServerName().getPort());
    return hbase;
  }
}
