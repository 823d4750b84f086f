import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.lang.reflect.Method;
import java.math.BigDecimal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.SortedSet;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.compress.Compression;
import org.apache.hadoop.hbase.io.crypto.Encryption;
import org.apache.hadoop.hbase.io.crypto.KeyProviderForTesting;
import org.apache.hadoop.hbase.io.encoding.DataBlockEncoding;
import org.apache.hadoop.hbase.io.hfile.*;
import org.apache.hadoop.hbase.regionserver.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.ChecksumType;
import org.apache.hadoop.hbase.util.RegionSplitter;

/**
 * HBase's own reader, writer and byte encodings, on local files. Usage: HFileJudge [bare-zstd]
 *
 * <p>A file of cells has, for each: row, qualifier, value and tags with an i32 length before each,
 * then an i64 timestamp, a type byte and an i64 sequence id. The family is "fam".
 */
public final class HFileJudge {
  private static final byte[] FAMILY = Bytes.toBytes("fam");
  private static final CellComparator ORDER = CellComparator.getInstance();

  private final CommandLoop loop = new CommandLoop();
  private final Configuration base = HBaseConfiguration.create();
  private final FileSystem fs;

  private HFileJudge() throws Exception {
    base.setFloat("hfile.block.cache.size", 0f);
    base.set("hbase.crypto.keyprovider", KeyProviderForTesting.class.getName());
    fs = FileSystem.getLocal(base).getRaw();
  }

  public static void main(String[] args) throws Exception {
    HFileJudge judge = new HFileJudge();
    if (args.length > 0) {
      judge.base.set("hbase.io.compress.zstd.codec", BareZstdCodec.class.getName());
      Compression.Algorithm.ZSTD.reload(judge.base);
    }
    CommandLoop loop = judge.loop;
    loop.on("write", words -> judge.write(readCells(words[0]), words));
    loop.on("time-write", words -> {
      List<KeyValue> cells = readCells(words[0]);
      long best = Long.MAX_VALUE;
      for (int round = 0; round < 5; round++) {
        long start = System.nanoTime();
        judge.write(cells, words);
        best = Math.min(best, System.nanoTime() - start);
      }
      loop.out.println(best / 1e9);
    });
    loop.on("check", words -> judge.check(readCells(words[0]), new Path(words[1])));
    loop.on("splits", words -> {
      for (byte[] point : RegionSplitter.newSplitAlgoInstance(judge.base, words[0]).split(Integer.parseInt(words[1]))) {
        loop.out.println(Bytes.toStringBinary(point));
      }
    });
    loop.on("to-bytes", words -> loop.out.println(Bytes.toStringBinary(toBytes(words[0], words[1]))));
    loop.ready();
    loop.serve();
  }

  private static byte[] toBytes(String type, String text) {
    return switch (type) {
      case "boolean" -> Bytes.toBytes(Boolean.parseBoolean(text));
      case "tinyint" -> new byte[] {Byte.parseByte(text)};
      case "smallint" -> Bytes.toBytes(Short.parseShort(text));
      case "int" -> Bytes.toBytes(Integer.parseInt(text));
      case "bigint" -> Bytes.toBytes(Long.parseLong(text));
      case "float" -> Bytes.toBytes(Float.parseFloat(text));
      case "double" -> Bytes.toBytes(Double.parseDouble(text));
      case "decimal" -> Bytes.toBytes(new BigDecimal(text));
      default -> throw new IllegalArgumentException(type);
    };
  }

  private static List<KeyValue> readCells(String path) throws Exception {
    List<KeyValue> cells = new ArrayList<>();
    try (DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(path), 1 << 20))) {
      while (in.available() > 0) {
        byte[] row = in.readNBytes(in.readInt()), qualifier = in.readNBytes(in.readInt());
        byte[] value = in.readNBytes(in.readInt()), tags = in.readNBytes(in.readInt());
        KeyValue cell = new KeyValue(row, FAMILY, qualifier, in.readLong(), KeyValue.Type.codeToType(in.readByte()), value, tags);
        cell.setSequenceId(in.readLong());
        cells.add(cell);
      }
    }
    return cells;
  }

  /** CELLS OUT CODEC ENCODING BLOOM PREFIX_LENGTH BLOCK_SIZE INDEX_BLOCK_SIZE [feature]... */
  private void write(List<KeyValue> cells, String[] args) throws Exception {
    List<String> features = Arrays.asList(args).subList(8, args.length);
    Configuration conf = new Configuration(base);
    conf.set("RowPrefixBloomFilter.prefix_length", args[5]);
    conf.set("hfile.index.block.max.size", args[7]);
    if (features.contains("small-bloom-chunks")) conf.setInt("io.storefile.bloom.block.size", 256);
    HFileContextBuilder context = new HFileContextBuilder()
        .withCompression(Compression.Algorithm.valueOf(args[2]))
        .withDataBlockEncoding(DataBlockEncoding.valueOf(args[3]))
        .withBlockSize(Integer.parseInt(args[6]))
        .withIncludesTags(features.contains("tags"))
        .withCompressTags(features.contains("compressed-tags"))
        .withIncludesMvcc(features.contains("sequence-ids"));
    if (features.contains("crc32")) context.withChecksumType(ChecksumType.CRC32).withBytesPerCheckSum(512);
    if (features.contains("no-checksum")) context.withChecksumType(ChecksumType.NULL);
    if (features.contains("encrypted")) {
      Encryption.Context encryption = Encryption.newContext(conf).setCipher(Encryption.getCipher(conf, "AES"));
      context.withEncryptionContext(encryption.setKey(encryption.getCipher().getRandomKey()));
    }
    Path path = new Path(args[1]);
    fs.delete(path, false);

    if (features.contains("v2")) {
      // HBase 2 only reads this version. It differs from v3 in having no tags and a shorter trailer.
      try (FSDataOutputStream out = fs.create(path);
          HFile.Writer writer = new HFileWriterImpl(conf, CacheConfig.DISABLED, null, out, context.build()) {
            @Override protected int getMajorVersion() { return 2; }
          }) {
        for (KeyValue cell : cells) writer.append(cell);
      }
      return;
    }
    StoreFileWriter writer = new StoreFileWriter.Builder(conf, CacheConfig.DISABLED, fs).withFilePath(path)
        .withBloomType(BloomType.valueOf(args[4])).withFileContext(context.build()).build();
    for (KeyValue cell : cells) writer.append(cell);
    writer.appendMetadata(1, false);
    writer.close();
  }

  /** Fails unless the file holds just these cells. Prints the index depth, mid-key row, Bloom type and its false positives. */
  private void check(List<KeyValue> cells, Path path) throws Exception {
    HStoreFile file = new HStoreFile(fs, path, base, CacheConfig.DISABLED, BloomType.ROW, true);
    file.initReader();
    StoreFileReader reader = file.getReader();
    require(reader.getEntries() == cells.size(), "the cell count");
    require(file.isBulkLoadResult(), "the bulk-load mark");
    requireSame(cells.get(0), reader.getFirstKey().get(), false);
    requireSame(cells.get(cells.size() - 1), reader.getLastKey().get(), false);
    TimeRangeTracker times = TimeRangeTracker.create(TimeRangeTracker.Type.NON_SYNC);
    cells.forEach(times::includeTimestamp);
    require(file.getMinimumTimestamp().getAsLong() == times.getMin(), "the time range");
    require(file.getMaximumTimestamp().getAsLong() == times.getMax(), "the time range");

    HFileScanner scanner = reader.getHFileReader().getScanner(base, false, true);
    boolean more = scanner.seekTo();
    for (KeyValue cell : cells) {
      require(more, "the scan's length");
      requireSame(cell, scanner.getCell(), true);
      more = scanner.next();
    }
    require(!more, "the scan's length");

    Random random = new Random(1);
    for (int round = 0; round < 150; round++) {
      int i = random.nextInt(cells.size());
      require(scanner.seekTo(cells.get(i)) == 0, "a seek to " + cells.get(i));
      requireSame(cells.get(i), scanner.getCell(), true);
      // From a row's first cell, as a reverse scan does. HBase's ROW_INDEX_V1 seeker can do no other.
      while (i > 0 && CellUtil.matchingRows(cells.get(i), cells.get(i - 1))) i--;
      require(scanner.seekBefore(cells.get(i)) == (i > 0), "a seek before " + cells.get(i));
      if (i > 0) requireSame(cells.get(i - 1), scanner.getCell(), true);
    }

    int step = Math.max(1, cells.size() / 3000), asked = 0, falsePositives = 0;
    for (int i = 0; i < cells.size(); i += step, asked++) {
      byte[] row = CellUtil.cloneRow(cells.get(i)), qualifier = CellUtil.cloneQualifier(cells.get(i));
      require(passesBloom(reader, row, qualifier), "the Bloom filter for " + cells.get(i));
      byte[] absent = Bytes.add(Bytes.head(row, Math.min(row.length, 2)), Bytes.toBytes(random.nextLong()));
      if (passesBloom(reader, absent, qualifier)) falsePositives++;
    }
    require(HFile.getChecksumFailuresCount() == 0, "the checksums");
    loop.out.println(reader.getHFileReader().getTrailer().getNumDataIndexLevels());
    loop.out.println(Bytes.toStringBinary(CellUtil.cloneRow(reader.midKey().get())));
    loop.out.println(reader.getBloomFilterType());
    loop.out.println((double) falsePositives / asked);
    file.closeStoreFile(true);
  }

  /** Asks as a Get does. That method is not public. */
  private static boolean passesBloom(StoreFileReader reader, byte[] row, byte[] qualifier) throws Exception {
    if (reader.getBloomFilterType() == BloomType.NONE) return true;
    Method ask = StoreFileReader.class.getDeclaredMethod("passesBloomFilter", Scan.class, SortedSet.class);
    ask.setAccessible(true);
    Scan get = new Scan(new Get(row).addColumn(FAMILY, qualifier));
    return (Boolean) ask.invoke(reader, get, get.getFamilyMap().get(FAMILY));
  }

  private static void requireSame(Cell expected, Cell found, boolean withValue) {
    boolean same = PrivateCellUtil.compareKeyIgnoresMvcc(ORDER, expected, found) == 0 && CellUtil.matchingFamily(expected, found);
    if (!same || (withValue && !CellUtil.matchingValue(expected, found))) {
      throw new AssertionError("expected " + expected + ", found " + found);
    }
  }

  private static void require(boolean holds, String what) {
    if (!holds) throw new AssertionError(what + " is wrong");
  }
}
