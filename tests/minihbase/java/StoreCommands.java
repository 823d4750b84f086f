import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import java.util.stream.Collectors;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.CacheConfig;
import org.apache.hadoop.hbase.io.hfile.HFileContextBuilder;
import org.apache.hadoop.hbase.regionserver.*;
import org.apache.hadoop.hbase.regionserver.compactions.CompactionContext;
import org.apache.hadoop.hbase.regionserver.compactions.CompactionLifeCycleTracker;
import org.apache.hadoop.hbase.regionserver.throttle.NoLimitThroughputController;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Pair;

/**
 * Snapshots, and all that shapes a table's store files. Each command returns when its work is done.
 * A CELL is seven words: KIND ROW FAMILY QUALIFIER TIMESTAMP VALUE TTL, where the TTL may be empty.
 */
final class StoreCommands {
  private final TableCommands tables;
  private final Admin admin;

  StoreCommands(CommandLoop loop, TableCommands tables) {
    this.tables = tables;
    admin = tables.admin;
    // [TABLE]. A line for each: NAME TABLE OWNER TTL
    loop.on("snapshots", args -> admin.listSnapshots().stream()
        .filter(it -> args.length == 0 || it.getTableName().equals(TableName.valueOf(args[0])))
        .forEach(it -> loop.out.println(it.getName() + "\t" + it.getTableName() + "\t" + it.getOwner() + "\t" + it.getTtl())));
    // TABLE SNAPSHOT, both
    loop.on("snapshot", args -> admin.snapshot(args[1], TableName.valueOf(args[0])));
    loop.on("clone", args -> admin.cloneSnapshot(args[1], TableName.valueOf(args[0])));
    loop.on("delete-snapshot", args -> admin.deleteSnapshot(args[0]));
    // TABLE. A region counts from when it was last opened.
    loop.on("rows-read", args -> loop.out.println(regions(args[0]).stream().mapToLong(HRegion::getReadRequestsCount).sum()));

    loop.on("mutate", this::mutate);
    loop.on("load-cells", this::loadCells);
    // TABLE, all three. The files that a compaction replaces stay where they are until "archive".
    loop.on("compact-minor", args -> compact(regions(args[0]), false));
    loop.on("compact-major", args -> compact(regions(args[0]), true));
    loop.on("archive", args -> archive(regions(args[0])));
    loop.on("split-at", this::split);
    loop.on("merge-at", this::merge);
    // TABLE FAMILY NAME VALUE
    loop.on("set-on-family", args -> {
      ColumnFamilyDescriptor family = admin.getDescriptor(TableName.valueOf(args[0])).getColumnFamily(Bytes.toBytes(args[1]));
      admin.modifyColumnFamily(TableName.valueOf(args[0]),
          ColumnFamilyDescriptorBuilder.newBuilder(family).setValue(args[2], args[3]).build());
    });
  }

  private List<HRegion> regions(String table) {
    return tables.regions(TableName.valueOf(table));
  }

  private static List<KeyValue> cells(String[] args, int first) {
    List<KeyValue> cells = new ArrayList<>();
    for (int i = first; i < args.length; i += 7) {
      List<Tag> tags = new ArrayList<>();
      if (!args[i + 6].isEmpty()) tags.add(new ArrayBackedTag(TagType.TTL_TAG_TYPE, Bytes.toBytes(Long.parseLong(args[i + 6]))));
      cells.add(new KeyValue(Bytes.toBytesBinary(args[i + 1]), Bytes.toBytes(args[i + 2]), Bytes.toBytesBinary(args[i + 3]),
          Long.parseLong(args[i + 4]), KeyValue.Type.valueOf(args[i]), Bytes.toBytesBinary(args[i + 5]), tags));
    }
    return cells;
  }

  /** TABLE CELL..., as one batch of Puts and Deletes. */
  private void mutate(String[] args) throws Exception {
    List<Mutation> batch = new ArrayList<>();
    for (KeyValue cell : cells(args, 1)) {
      byte[] row = CellUtil.cloneRow(cell);
      Mutation mutation = CellUtil.isDelete(cell) ? new Delete(row).add(cell) : new Put(row).add(cell);
      // Clients do not send tags.
      cell.getTag(TagType.TTL_TAG_TYPE).ifPresent(ttl -> mutation.setTTL(Tag.getValueAsLong(ttl)));
      batch.add(mutation);
    }
    try (Table table = admin.getConnection().getTable(TableName.valueOf(args[0]))) {
      table.batch(batch, new Object[batch.size()]);
    }
  }

  /** TABLE WITH_SEQUENCE_ID CELL..., as a bulk load of one file for each region and family. */
  private void loadCells(String[] args) throws Exception {
    List<KeyValue> cells = cells(args, 2);
    cells.sort(CellComparator.getInstance());
    for (HRegion region : regions(args[0])) {
      Map<String, List<KeyValue>> families = cells.stream()
          .filter(cell -> region.getRegionInfo().containsRow(CellUtil.cloneRow(cell)))
          .collect(Collectors.groupingBy(cell -> Bytes.toString(CellUtil.cloneFamily(cell))));
      List<Pair<byte[], String>> files = new ArrayList<>();
      for (Map.Entry<String, List<KeyValue>> family : families.entrySet()) {
        byte[] name = Bytes.toBytes(family.getKey());
        files.add(new Pair<>(name, write(region.getStore(name), family.getValue()).toString()));
      }
      if (!files.isEmpty() && region.bulkLoadHFiles(files, Boolean.parseBoolean(args[1]), null) == null) {
        throw new AssertionError("the load was turned down");
      }
    }
  }

  private static Path write(HStore store, List<KeyValue> cells) throws Exception {
    ColumnFamilyDescriptor family = store.getColumnFamilyDescriptor();
    FileSystem fs = store.getFileSystem();
    Path path = fs.makeQualified(new Path("/user/hbase/loads", UUID.randomUUID().toString().replace("-", "")));
    StoreFileWriter writer = new StoreFileWriter.Builder(store.getReadOnlyConfiguration(), CacheConfig.DISABLED, fs)
        .withFilePath(path).withBloomType(family.getBloomFilterType())
        .withFileContext(new HFileContextBuilder().withIncludesTags(true).withBlockSize(family.getBlocksize())
            .withCompression(family.getCompressionType()).withDataBlockEncoding(family.getDataBlockEncoding()).build())
        .build();
    for (KeyValue cell : cells) writer.append(cell);
    writer.appendFileInfo(HStoreFile.BULKLOAD_TIME_KEY, Bytes.toBytes(System.currentTimeMillis()));
    writer.appendTrackedTimestampsToMetadata();
    writer.close();
    // As a server leaves a file that a client has handed to it.
    fs.setPermission(path, new FsPermission((short) 0777));
    return path;
  }

  private static void compact(List<HRegion> regions, boolean major) throws Exception {
    for (HRegion region : regions) {
      for (HStore store : region.getStores()) {
        if (major) store.triggerMajorCompaction();
        // Only a user's major compaction rewrites MOB files.
        Optional<CompactionContext> chosen = store.requestCompaction(Store.PRIORITY_USER, CompactionLifeCycleTracker.DUMMY, null);
        if (chosen.isPresent()) region.compact(chosen.get(), store, NoLimitThroughputController.INSTANCE, null);
      }
    }
  }

  private static void archive(List<HRegion> regions) throws Exception {
    for (HRegion region : regions) {
      for (HStore store : region.getStores()) store.closeAndArchiveCompactedFiles();
    }
  }

  /** HBase neither splits nor merges a region that still refers to its parents' files. */
  private void dropReferences(List<HRegion> regions) throws Exception {
    TableCommands.await("the compaction of references", () -> {
      List<HRegion> referring = regions.stream().filter(HRegion::hasReferences).toList();
      compact(referring, true);
      archive(referring);
      return referring.isEmpty();
    });
  }

  private static int positionOf(byte[] row, List<HRegion> regions) {
    return (int) regions.stream().takeWhile(region -> !region.getRegionInfo().containsRow(row)).count();
  }

  /** TABLE ROW. It does nothing if a region starts there. */
  private void split(String[] args) throws Exception {
    byte[] row = Bytes.toBytesBinary(args[1]);
    HRegion region = regions(args[0]).get(positionOf(row, regions(args[0])));
    if (Bytes.equals(region.getRegionInfo().getStartKey(), row)) return;
    dropReferences(List.of(region));
    admin.splitRegionAsync(region.getRegionInfo().getRegionName(), row).get();
  }

  /** TABLE ROW: its region, with a neighbour if there is one. */
  private void merge(String[] args) throws Exception {
    List<HRegion> regions = regions(args[0]);
    if (regions.size() < 2) return;
    int first = Math.min(positionOf(Bytes.toBytesBinary(args[1]), regions), regions.size() - 2);
    List<HRegion> pair = regions.subList(first, first + 2);
    dropReferences(pair);
    // It removes the parents of earlier merges, which would stand in the way. It says -1 if it is running already.
    TableCommands.await("the janitor", () -> admin.runCatalogJanitor() >= 0);
    admin.mergeRegionsAsync(pair.stream().map(it -> it.getRegionInfo().getEncodedNameAsBytes()).toArray(byte[][]::new), false).get();
  }
}
