import java.io.File;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Properties;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.Reporter;

/**
 * Writes lines of text as Hive's INSERT does, through its SerDe and its output format.
 * Arguments: ROWS OUT.orc|OUT.parquet SETTING=VALUE... Calls are by reflection, since each release has other signatures.
 */
public class WriteRows {
  static Object call(Object target, String name, Object... arguments) throws Exception {
    for (Method method : target.getClass().getMethods()) {
      if (method.getName().equals(name) && method.getParameterCount() == arguments.length) {
        method.setAccessible(true);
        try {
          return method.invoke(target, arguments);
        } catch (IllegalArgumentException anotherOverload) {
          continue;
        }
      }
    }
    throw new NoSuchMethodException(name);
  }

  static Object create(String name) throws Exception {
    return Class.forName("org.apache.hadoop.hive." + name).newInstance();
  }

  static Object serde(String name, JobConf job, Properties table) throws Exception {
    Object serde = create(name);
    try {
      call(serde, "initialize", job, table);
    } catch (NoSuchMethodException hive4) {
      call(serde, "initialize", job, table, null);
    }
    return serde;
  }

  public static void main(String[] arguments) throws Exception {
    JobConf job = new JobConf();
    job.set("fs.defaultFS", "file:///");
    job.set("fs.file.impl", "org.apache.hadoop.fs.RawLocalFileSystem");
    Properties table = new Properties();
    for (String setting : Arrays.copyOfRange(arguments, 2, arguments.length)) {
      String[] pair = setting.split("=");
      job.set(pair[0], pair[1]);
      table.put(pair[0], pair[1]);
    }
    boolean isOrc = arguments[1].endsWith(".orc");
    Object from = serde("serde2.lazy.LazySimpleSerDe", job, table);
    Object to = serde(isOrc ? "ql.io.orc.OrcSerde" : "ql.io.parquet.serde.ParquetHiveSerDe", job, table);
    Object format = create(isOrc ? "ql.io.orc.OrcOutputFormat" : "ql.io.parquet.MapredParquetOutputFormat");
    File out = new File(arguments[1]).getAbsoluteFile();
    Files.deleteIfExists(out.toPath());
    Object writer = call(format, "getHiveRecordWriter", job, new Path(out.getPath()), Text.class, false, table, Reporter.NULL);
    for (String line : Files.readAllLines(new File(arguments[0]).toPath())) {
      Object row = call(from, "deserialize", new Text(line));
      call(writer, "write", call(to, "serialize", row, call(from, "getObjectInspector")));
    }
    call(writer, "close", false);
  }
}
