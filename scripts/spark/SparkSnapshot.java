import java.io.File;
import java.io.IOException;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.*;
import org.apache.hadoop.hbase.client.Result;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.io.ImmutableBytesWritable;
import org.apache.hadoop.hbase.mapreduce.*;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Writables;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.mapreduce.*;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.*;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.catalyst.expressions.GenericInternalRow;
import org.apache.spark.sql.types.*;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * Reads a snapshot of the ledger through TableSnapshotInputFormat, with no copy of a value and no conversion of a row.
 *
 * <p>Usage: CONF_DIR SNAPSHOT, and then: cells OUT STOP_ROW | rows OUT PARTITION | verify TIMESTAMP PARTITION
 */
public class SparkSnapshot {
  private final SparkSession spark = SparkBaseline.session();
  private final Configuration conf = HBaseConfiguration.create();
  private final String snapshot;

  SparkSnapshot(String confDir, String snapshot) {
    if (!new File(confDir, "hbase-site.xml").isFile()) throw new IllegalArgumentException("no hbase-site.xml in " + confDir);
    conf.addResource(new Path(confDir, "hbase-site.xml"));
    conf.setBoolean("hbase.TableSnapshotInputFormat.locality.enabled", false);
    this.snapshot = snapshot;
  }

  /**
   * HBase's reader, less the MapReduce counters that it updates after each row, which would take most of the time.
   * Spark also closes a reader twice, and HBase's fails the second time.
   */
  public static class WithoutCounters extends TableSnapshotInputFormat {
    @Override
    public RecordReader<ImmutableBytesWritable, Result> createRecordReader(InputSplit split, TaskAttemptContext task) {
      var reader = new TableSnapshotInputFormatImpl.RecordReader();
      return new RecordReader<>() {
        private boolean isClosed;

        public void initialize(InputSplit split, TaskAttemptContext task) throws IOException {
          var region = new TableSnapshotInputFormatImpl.InputSplit();
          Writables.copyWritable((Writable) split, region);
          reader.initialize(region, task.getConfiguration());
        }

        public boolean nextKeyValue() throws IOException { return reader.nextKeyValue(); }
        public ImmutableBytesWritable getCurrentKey() { return reader.getCurrentKey(); }
        public Result getCurrentValue() { return reader.getCurrentValue(); }
        public float getProgress() { return reader.getProgress(); }

        public void close() {
          if (!isClosed) reader.close();
          isClosed = true;
        }
      };
    }
  }

  private JavaRDD<Result> read(Scan scan) throws Exception {
    Job job = Job.getInstance(conf);
    scan.setCacheBlocks(false).setReadType(Scan.ReadType.STREAM);
    job.getConfiguration().set(TableInputFormat.SCAN, TableMapReduceUtil.convertScanToString(scan));
    TableSnapshotInputFormat.setInput(job, snapshot, new Path(conf.get("fs.defaultFS"), "/tmp/restored"));
    return JavaSparkContext.fromSparkContext(spark.sparkContext())
        .newAPIHadoopRDD(job.getConfiguration(), WithoutCounters.class, ImmutableBytesWritable.class, Result.class)
        .values();
  }

  private Dataset<Row> frame(JavaRDD<InternalRow> rows, StructType schema) {
    return ((org.apache.spark.sql.classic.SparkSession) spark).internalCreateDataFrame(rows.rdd(), schema, false);
  }

  private Dataset<Row> partition(String path) {
    spark.conf().set("spark.sql.sources.partitionColumnTypeInference.enabled", false);
    return spark.read().option("basePath", new File(path).getParent()).parquet(path);
  }

  /** The key as `k`, and each column as text. */
  private Dataset<Row> textRows(Scan scan, String[] columns) throws Exception {
    String[] names = Arrays.stream(columns).sorted().toArray(String[]::new);
    byte[][] qualifiers = Arrays.stream(names).map(Bytes::toBytes).toArray(byte[][]::new);
    StructType schema = new StructType().add("k", DataTypes.StringType);
    for (String name : names) schema = schema.add(name, DataTypes.StringType);
    return frame(read(scan).map(result -> {
      Object[] values = new Object[qualifiers.length + 1];
      values[0] = UTF8String.fromBytes(result.getRow());
      int at = 0;
      for (Cell cell : result.rawCells()) {
        while (!CellUtil.matchingQualifier(cell, qualifiers[at])) at++;
        values[++at] = UTF8String.fromBytes(cell.getValueArray(), cell.getValueOffset(), cell.getValueLength());
      }
      return new GenericInternalRow(values);
    }), schema);
  }

  void exportCells(String out, String stopRow) throws Exception {
    JavaRDD<InternalRow> cells = read(new Scan().withStopRow(Bytes.toBytes(stopRow))).flatMap(result -> {
      List<InternalRow> lines = new ArrayList<>(result.size());
      for (Cell cell : result.rawCells()) {
        UTF8String family = UTF8String.fromBytes(cell.getFamilyArray(), cell.getFamilyOffset(), cell.getFamilyLength());
        lines.add(new GenericInternalRow(
            new Object[] {result.getRow(), family, CellUtil.cloneQualifier(cell), cell.getTimestamp(), CellUtil.cloneValue(cell)}));
      }
      return lines.iterator();
    });
    frame(cells, StructType.fromDDL("rowkey binary, family string, qualifier binary, timestamp bigint, value binary")).write().parquet(out);
  }

  void exportRows(String out, String partition) throws Exception {
    StructType types = partition(partition).schema();
    Column[] typed = Arrays.stream(types.fields()).map(it -> functions.col(it.name()).cast(it.dataType())).toArray(Column[]::new);
    textRows(new Scan(), types.fieldNames()).select(typed).write().parquet(out);
  }

  /** The time range spares it the files of earlier days, and only keys and hashes are shuffled. */
  void verify(long timestamp, String partition) throws Exception {
    spark.conf().set("spark.sql.shuffle.partitions", 2L * Runtime.getRuntime().availableProcessors());
    Dataset<Row> source = partition(partition);
    List<String> texts = Arrays.stream(source.columns()).map(name -> "coalesce(cast(" + name + " as string), 'NULL')").toList();
    String hash = "xxhash64(" + String.join(",", texts) + ")";
    Dataset<Row> stored = textRows(new Scan().setTimeRange(timestamp, Long.MAX_VALUE), source.columns()).selectExpr("k", hash + " as stored");
    Row counts = source.selectExpr(SparkBaseline.KEY + " as k", hash + " as source").hint("shuffle_hash").join(stored, "k", "full")
        .selectExpr("count_if(source = stored)", "count_if(not source <=> stored)").first();
    System.out.println(counts.get(0) + " matched, " + counts.get(1) + " not");
  }

  public static void main(String[] args) throws Exception {
    // A snapshot's splits state no length, and Spark would drop them all.
    System.setProperty("spark.hadoopRDD.ignoreEmptySplits", "false");
    SparkSnapshot job = new SparkSnapshot(args[0], args[1]);
    long start = System.nanoTime();
    switch (args[2]) {
      case "cells" -> job.exportCells(args[3], args[4]);
      case "rows" -> job.exportRows(args[3], args[4]);
      default -> job.verify(Long.parseLong(args[3]), args[4]);
    }
    System.out.printf("job seconds, without start-up: %.1f%n", (System.nanoTime() - start) / 1e9);
    job.spark.stop();
  }
}
