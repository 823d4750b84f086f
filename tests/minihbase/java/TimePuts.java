import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.*;
import org.apache.hadoop.hbase.io.hfile.*;

/** Prints the seconds that a BufferedMutator takes for Puts made beforehand. Usage: CONF_DIR TABLE FOLDER_OF_HFILES */
public final class TimePuts {
  public static void main(String[] args) throws Exception {
    if (!new File(args[0], "hbase-site.xml").isFile()) throw new IllegalArgumentException("no hbase-site.xml in " + args[0]);
    Configuration conf = HBaseConfiguration.create();
    conf.addResource(new Path(args[0], "hbase-site.xml"));
    long nanos = 0;
    try (Connection connection = ConnectionFactory.createConnection(conf);
        BufferedMutator mutator = connection.getBufferedMutator(TableName.valueOf(args[1]))) {
      for (File file : new File(args[2]).listFiles()) {
        List<Put> puts = putsOf(file, conf);
        long start = System.nanoTime();
        for (Put put : puts) mutator.mutate(put);
        mutator.flush();
        nanos += System.nanoTime() - start;
      }
    }
    System.out.println(nanos / 1e9);
  }

  private static List<Put> putsOf(File file, Configuration conf) throws Exception {
    List<Put> puts = new ArrayList<>();
    try (HFile.Reader reader = HFile.createReader(FileSystem.getLocal(conf), new Path(file.getAbsolutePath()), conf)) {
      HFileScanner scanner = reader.getScanner(conf, false, true);
      Put put = null;
      for (boolean more = scanner.seekTo(); more; more = scanner.next()) {
        Cell cell = KeyValueUtil.copyToNewKeyValue(scanner.getCell());
        if (put == null || !CellUtil.matchingRows(cell, put.getRow())) puts.add(put = new Put(CellUtil.cloneRow(cell)));
        put.add(cell);
      }
    }
    return puts;
  }
}
