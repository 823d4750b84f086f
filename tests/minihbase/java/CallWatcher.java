import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.hbase.Cell;
import org.apache.hadoop.hbase.RegionTooBusyException;
import org.apache.hadoop.hbase.client.Mutation;
import org.apache.hadoop.hbase.client.Scan;
import org.apache.hadoop.hbase.coprocessor.*;
import org.apache.hadoop.hbase.filter.FilterBase;
import org.apache.hadoop.hbase.regionserver.MiniBatchOperationInProgress;
import org.apache.hadoop.hbase.util.Bytes;
import org.apache.hadoop.hbase.util.Threads;

/** Notes the calls that reach a table, and can make its server seem busy or slow. */
public final class CallWatcher implements RegionCoprocessor, RegionObserver {
  private record Watch(List<String> calls, AtomicInteger batchesToRefuse, int millisForEachRow) {}

  private static final Map<String, Watch> watches = new ConcurrentHashMap<>();

  static void register(CommandLoop loop) {
    // TABLE BATCHES_TO_REFUSE MILLISECONDS_FOR_EACH_ROW_SCANNED
    loop.on("watch", args -> watches.put(args[0],
        new Watch(new CopyOnWriteArrayList<>(), new AtomicInteger(Integer.parseInt(args[1])), Integer.parseInt(args[2]))));
    // A line for each: "batch ROWS DURABILITY", or "meta START_ROW STOP_ROW" for a search for the table's regions.
    loop.on("calls", args -> watches.get(args[0]).calls.forEach(loop.out::println));
  }

  private static Watch watchOf(ObserverContext<RegionCoprocessorEnvironment> context) {
    return watches.get(context.getEnvironment().getRegionInfo().getTable().getNameAsString());
  }

  @Override
  public Optional<RegionObserver> getRegionObserver() {
    return Optional.of(this);
  }

  @Override
  public void preBatchMutate(ObserverContext<RegionCoprocessorEnvironment> context,
      MiniBatchOperationInProgress<Mutation> batch) throws IOException {
    Watch watch = watchOf(context);
    if (watch == null) return;
    watch.calls.add("batch\t" + batch.size() + "\t" + batch.getOperation(0).getDurability());
    if (watch.batchesToRefuse.getAndDecrement() > 0) throw new RegionTooBusyException("a test");
  }

  @Override
  public void preScannerOpen(ObserverContext<RegionCoprocessorEnvironment> context, Scan scan) {
    if (context.getEnvironment().getRegionInfo().isMetaRegion()) {
      String start = Bytes.toStringBinary(scan.getStartRow());
      Watch watch = watches.get(start.split(",", -1)[0]);
      boolean isClient = context.getCaller().map(user -> user.getShortName().equals("alice")).orElse(false);
      if (watch != null && isClient) watch.calls.add("meta\t" + start + "\t" + Bytes.toStringBinary(scan.getStopRow()));
      return;
    }
    Watch watch = watchOf(context);
    if (watch == null || watch.millisForEachRow == 0) return;
    scan.setFilter(new FilterBase() {
      @Override
      public boolean filterRowKey(Cell first) {
        Threads.sleep(watch.millisForEachRow);
        return false;
      }
    });
  }
}
