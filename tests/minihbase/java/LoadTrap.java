import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hbase.coprocessor.*;
import org.apache.hadoop.hbase.util.Pair;

/** Holds a table's bulk-load calls at a chosen point, so that a test can meddle at just that moment. */
public final class LoadTrap implements RegionCoprocessor, RegionObserver {
  private record Trap(String point, AtomicInteger toLetPass, CountDownLatch sprung, CountDownLatch released) {}

  private static final Map<String, Trap> traps = new ConcurrentHashMap<>();
  private static volatile Trap latest;

  /** A command that names no table means the latest trap. */
  static void register(CommandLoop loop) {
    // TABLE before|staged|after CALLS_TO_LET_PASS
    loop.on("set-trap", args -> traps.put(args[0], latest = new Trap(args[1], new AtomicInteger(Integer.parseInt(args[2])),
        new CountDownLatch(1), new CountDownLatch(1))));
    loop.on("await-trap", args -> {
      if (!latest.sprung.await(120, TimeUnit.SECONDS)) throw new AssertionError("no load came");
    });
    loop.on("is-trapped", args -> loop.out.println(traps.get(args[0]).sprung.getCount() == 0));
    loop.on("release-trap", args -> (args.length > 0 ? traps.get(args[0]) : latest).released.countDown());
  }

  private static void pass(ObserverContext<RegionCoprocessorEnvironment> context, String point) {
    Trap set = traps.get(context.getEnvironment().getRegionInfo().getTable().getNameAsString());
    if (set == null || !set.point.equals(point) || set.toLetPass.getAndDecrement() > 0) return;
    set.sprung.countDown();
    try {
      set.released.await(120, TimeUnit.SECONDS);
    } catch (InterruptedException stopping) {
      Thread.currentThread().interrupt();
    }
  }

  @Override
  public Optional<RegionObserver> getRegionObserver() {
    return Optional.of(this);
  }

  @Override
  public void preBulkLoadHFile(ObserverContext<RegionCoprocessorEnvironment> context, List<Pair<byte[], String>> files) {
    pass(context, "before");
  }

  /** The file has left its owner's folder for HBase's staging area, and is not yet in the region. */
  @Override
  public void preCommitStoreFile(ObserverContext<RegionCoprocessorEnvironment> context, byte[] family, List<Pair<Path, Path>> moves) {
    pass(context, "staged");
  }

  @Override
  public void postBulkLoadHFile(ObserverContext<RegionCoprocessorEnvironment> context, List<Pair<byte[], String>> files,
      Map<byte[], List<Path>> loaded) {
    pass(context, "after");
  }
}
