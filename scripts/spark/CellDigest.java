import java.util.ArrayList;
import java.util.List;
import java.util.zip.CRC32C;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.io.hfile.*;

/** Prints the number and a digest of the cells in a family's folder, as HBase reads them, and then the files' bytes. */
public class CellDigest {
  /** Locally, without Hadoop's checksum files. */
  static FileSystem fileSystemOf(Path path, Configuration conf) throws Exception {
    return path.toUri().getScheme() == null ? FileSystem.getLocal(conf).getRaw() : path.getFileSystem(conf);
  }

  public static void main(String[] args) throws Exception {
    Configuration conf = HBaseConfiguration.create();
    Path folder = new Path(args[0]);
    FileSystem fs = fileSystemOf(folder, conf);
    List<HFile.Reader> readers = new ArrayList<>();
    for (FileStatus file : fs.listStatus(folder)) {
      readers.add(HFile.createReader(fs, file.getPath(), CacheConfig.DISABLED, true, conf));
    }
    readers.sort((a, b) -> CellComparator.getInstance().compare(a.getFirstKey().get(), b.getFirstKey().get()));

    long cells = 0, digest = 0;
    CRC32C crc = new CRC32C();
    for (HFile.Reader reader : readers) {
      HFileScanner scanner = reader.getScanner(conf, false, true);
      for (boolean more = scanner.seekTo(); more; more = scanner.next(), cells++) {
        Cell cell = scanner.getCell();
        crc.reset();
        crc.update(cell.getRowArray(), cell.getRowOffset(), cell.getRowLength());
        crc.update(cell.getFamilyArray(), cell.getFamilyOffset(), cell.getFamilyLength());
        crc.update(cell.getQualifierArray(), cell.getQualifierOffset(), cell.getQualifierLength());
        crc.update(cell.getValueArray(), cell.getValueOffset(), cell.getValueLength());
        long rest = cell.getTimestamp() * 31 + cell.getTypeByte() + ((long) cell.getValueLength() << 32);
        digest = (digest * 1_000_003 + crc.getValue()) * 1_000_003 + rest;
      }
    }
    System.out.printf("%d cells, digest %016x%n", cells, digest);
    System.out.println(readers.stream().mapToLong(HFile.Reader::length).sum());
  }
}
