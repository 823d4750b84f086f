import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ForkJoinPool;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.CellUtil;
import org.apache.hadoop.hbase.LocalHBaseCluster;
import org.apache.hadoop.hbase.NamespaceDescriptor;
import org.apache.hadoop.hbase.TableName;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.HFile;
import org.apache.hadoop.hbase.regionserver.HRegion;
import org.apache.hadoop.hbase.regionserver.HStore;
import org.apache.hadoop.hbase.security.access.Permission;
import org.apache.hadoop.hbase.security.access.UserPermission;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.JVMClusterUtil.RegionServerThread;
import org.apache.hadoop.hbase.util.RegionSplitter;

/** What a test can do to tables through Java's client. Bytes travel as toStringBinary shows them. */
final class TableCommands {
  private final CommandLoop loop;
  private final LocalHBaseCluster cluster;
  private final Connection connection;
  final Admin admin;

  TableCommands(CommandLoop loop, LocalHBaseCluster cluster) throws Exception {
    this.loop = loop;
    this.cluster = cluster;
    connection = ConnectionFactory.createConnection(cluster.getConfiguration());
    admin = connection.getAdmin();
    admin.balancerSwitch(false, true);

    loop.on("create", this::create);
    loop.on("scan", args -> scan(args[0], new Scan()));
    loop.on("reverse-scan", args -> scan(args[0], new Scan().setReversed(true)));
    loop.on("prefix-scan", args -> scan(args[0], new Scan().setRowPrefixFilter(Bytes.toBytesBinary(args[1]))));
    // TABLE VERSIONS START STOP FROM TO [FAMILY]...
    loop.on("query", args -> {
      Scan scan = new Scan().readVersions(Integer.parseInt(args[1])).withStartRow(Bytes.toBytesBinary(args[2]))
          .withStopRow(Bytes.toBytesBinary(args[3])).setTimeRange(Long.parseLong(args[4]), Long.parseLong(args[5]));
      for (int i = 6; i < args.length; i++) scan.addFamily(Bytes.toBytes(args[i]));
      scan(args[0], scan);
    });
    // TABLE, with all versions and markers
    loop.on("raw-scan", args -> scan(args[0], new Scan().setRaw(true).readAllVersions()));
    loop.on("get", this::get);
    loop.on("put", this::put);
    // TABLE ROW TIMESTAMP [FAMILY QUALIFIER]
    loop.on("delete-cells", args -> {
      Delete delete = new Delete(Bytes.toBytesBinary(args[1]), Long.parseLong(args[2]));
      if (args.length > 3) delete.addColumns(Bytes.toBytes(args[3]), Bytes.toBytes(args[4]));
      connection.getTable(TableName.valueOf(args[0])).delete(delete);
    });
    // TABLE ROW FAMILY QUALIFIER
    loop.on("delete-newest", args -> connection.getTable(TableName.valueOf(args[0]))
        .delete(new Delete(Bytes.toBytesBinary(args[1])).addColumn(Bytes.toBytes(args[2]), Bytes.toBytes(args[3]))));
    loop.on("truncate", args -> {
      admin.disableTable(TableName.valueOf(args[0]));
      admin.truncateTable(TableName.valueOf(args[0]), true);
    });
    // In the background, so that other commands need not wait.
    loop.on("drop", args -> ForkJoinPool.commonPool().submit(() -> {
      admin.disableTable(TableName.valueOf(args[0]));
      admin.deleteTable(TableName.valueOf(args[0]));
      return null;
    }));
    loop.on("flush", args -> admin.flush(TableName.valueOf(args[0])));
    loop.on("describe", args -> loop.out.println(admin.getDescriptor(TableName.valueOf(args[0]))));
    loop.on("move-regions", args -> {
      for (HRegion region : regions(TableName.valueOf(args[0]))) admin.move(region.getRegionInfo().getEncodedNameAsBytes());
    });
    // Of the server that holds the table's last region. A new one takes its place.
    loop.on("kill-server", args -> {
      List<HRegion> regions = regions(TableName.valueOf(args[0]));
      for (RegionServerThread server : cluster.getLiveRegionServers()) {
        if (server.getRegionServer().getRegions().contains(regions.get(regions.size() - 1))) server.getRegionServer().abort("a test");
      }
      cluster.addRegionServer().start();
    });
    // USER, who may then do anything with tables.
    loop.on("grant", args -> {
      await("the table of permissions", () -> admin.isTableAvailable(TableName.valueOf("hbase:acl")));
      admin.grant(new UserPermission(args[0], Permission.newBuilder().withActionCodes(Bytes.toBytes("RWCA")).build()), false);
    });
    loop.on("compact", args -> compact(TableName.valueOf(args[0])));
    loop.on("split", args -> split(TableName.valueOf(args[0]), args.length > 1 ? Bytes.toBytesBinary(args[1]) : null));
    loop.on("regions", args -> {
      for (HRegion region : regions(TableName.valueOf(args[0]))) {
        int files = region.getStores().stream().mapToInt(HStore::getStorefilesCount).sum();
        loop.out.println(Bytes.toStringBinary(region.getRegionInfo().getStartKey()) + "\t" + files);
      }
    });
    loop.on("checksum-failures", args -> loop.out.println(HFile.getChecksumFailuresCount()));
  }

  /**
   * TABLE SPLITS FAMILY[,SETTING=VALUE...]..., where SPLITS is empty or such as HexStringSplit:4.
   * Settings after an empty FAMILY are the table's.
   */
  private void create(String[] args) throws Exception {
    TableName name = TableName.valueOf(args[0]);
    if (!List.of(admin.listNamespaces()).contains(name.getNamespaceAsString())) {
      admin.createNamespace(NamespaceDescriptor.create(name.getNamespaceAsString()).build());
    }
    TableDescriptorBuilder table = TableDescriptorBuilder.newBuilder(name);
    for (int i = 2; i < args.length; i++) {
      String[] words = args[i].split(",");
      if (words[0].isEmpty()) {
        for (int j = 1; j < words.length; j++) table.setValue(words[j].split("=")[0], words[j].split("=")[1]);
        continue;
      }
      ColumnFamilyDescriptorBuilder family = ColumnFamilyDescriptorBuilder.newBuilder(Bytes.toBytes(words[0]));
      for (int j = 1; j < words.length; j++) family.setValue(words[j].split("=")[0], words[j].split("=")[1]);
      table.setColumnFamily(family.build());
    }
    if (args[1].isEmpty()) {
      admin.createTable(table.build());
    } else {
      String[] splits = args[1].split(":");
      admin.createTable(table.build(),
          RegionSplitter.newSplitAlgoInstance(cluster.getConfiguration(), splits[0]).split(Integer.parseInt(splits[1])));
    }
  }

  private void scan(String name, Scan scan) throws Exception {
    try (Table table = connection.getTable(TableName.valueOf(name));
        ResultScanner scanner = table.getScanner(scan.setCacheBlocks(false))) {
      scanner.forEach(this::print);
    }
  }

  /** TABLE FILE, which has a row on each line. */
  private void get(String[] args) throws Exception {
    List<Get> gets = new ArrayList<>();
    for (String row : Files.readAllLines(Paths.get(args[1]))) gets.add(new Get(Bytes.toBytesBinary(row)));
    try (Table table = connection.getTable(TableName.valueOf(args[0]))) {
      for (Result result : table.get(gets)) print(result);
    }
  }

  /** TABLE, then ROW FAMILY QUALIFIER TIMESTAMP VALUE any number of times. */
  private void put(String[] args) throws Exception {
    List<Put> puts = new ArrayList<>();
    for (int i = 1; i < args.length; i += 5) {
      puts.add(new Put(Bytes.toBytesBinary(args[i])).addColumn(Bytes.toBytesBinary(args[i + 1]),
          Bytes.toBytesBinary(args[i + 2]), Long.parseLong(args[i + 3]), Bytes.toBytesBinary(args[i + 4])));
    }
    try (Table table = connection.getTable(TableName.valueOf(args[0]))) {
      table.put(puts);
    }
  }

  private void print(Result result) {
    if (result.isEmpty()) return;
    for (Cell cell : result.rawCells()) {
      loop.out.println(String.join("\t", Bytes.toStringBinary(CellUtil.cloneRow(cell)),
          Bytes.toStringBinary(CellUtil.cloneFamily(cell)), Bytes.toStringBinary(CellUtil.cloneQualifier(cell)),
          Long.toString(cell.getTimestamp()),
          CellUtil.isDelete(cell) ? "(" + cell.getType() + ")" : Bytes.toStringBinary(CellUtil.cloneValue(cell))));
    }
  }

  List<HRegion> regions(TableName table) {
    List<HRegion> regions = new ArrayList<>();
    for (RegionServerThread server : cluster.getLiveRegionServers()) {
      regions.addAll(server.getRegionServer().getRegions(table));
    }
    regions.sort((a, b) -> RegionInfo.COMPARATOR.compare(a.getRegionInfo(), b.getRegionInfo()));
    return regions;
  }

  /** A major compaction, which returns once no bulk-loaded file is left. */
  private void compact(TableName table) throws Exception {
    await("the compaction", () -> {
      boolean done = true;
      for (HRegion region : regions(table)) {
        region.compact(true);
        for (HStore store : region.getStores()) {
          done &= store.getStorefiles().stream().noneMatch(file -> file.isBulkLoadResult() || file.isReference());
        }
      }
      return done;
    });
  }

  /** Splits at a row or, with none, the first region at the mid-key of its file. */
  private void split(TableName table, byte[] row) throws Exception {
    int before = regions(table).size();
    if (row == null) admin.splitRegionAsync(regions(table).get(0).getRegionInfo().getRegionName()).get();
    else admin.split(table, row);
    await("the split", () -> regions(table).size() > before);
  }

  static void await(String what, Callable<Boolean> done) throws Exception {
    for (int tries = 0; !done.call(); tries++) {
      if (tries == 1200) throw new AssertionError(what + " did not finish");
      Thread.sleep(100);
    }
  }
}
