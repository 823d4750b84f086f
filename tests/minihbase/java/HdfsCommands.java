import java.io.OutputStream;
import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.security.UserGroupInformation;

/** What a test can do to HDFS through Java's client, as the superuser. */
final class HdfsCommands {
  static void register(CommandLoop loop, MiniDFSCluster hdfs, FileSystem fs, UserGroupInformation superuser) {
    loop.on("copy-in", args -> fs.copyFromLocalFile(new Path(args[0]), new Path(args[1])));
    loop.on("copy-out", args -> fs.copyToLocalFile(false, new Path(args[0]), new Path(args[1]), true));
    loop.on("make-dir", args -> fs.mkdirs(new Path(args[0])));
    loop.on("delete", args -> fs.delete(new Path(args[0]), true));
    loop.on("open-to-all", args -> openToAll(fs, fs.getFileStatus(new Path(args[0]))));
    loop.on("set-mode", args -> fs.setPermission(new Path(args[0]), new FsPermission(args[1])));
    // PATH ENTRIES, as `setfacl -m` takes them
    loop.on("add-acl", args -> fs.modifyAclEntries(new Path(args[0]), AclEntry.parseAclSpec(args[1], true)));
    loop.on("list", args -> list(loop, fs, new Path(args[0])));
    // Flips one byte and keeps length and owner, so that only a digest can tell.
    loop.on("damage", args -> {
      Path path = new Path(args[0]);
      FileStatus before = fs.getFileStatus(path);
      byte[] bytes = fs.open(path).readAllBytes();
      bytes[bytes.length / 2] ^= 1;
      try (OutputStream out = fs.create(path)) {
        out.write(bytes);
      }
      fs.setOwner(path, before.getOwner(), before.getGroup());
    });
    loop.on("space-quota", args -> ((org.apache.hadoop.hdfs.DistributedFileSystem) fs)
        .setQuota(new Path(args[0]), Long.MAX_VALUE, Long.parseLong(args[1])));
    MiniDFSCluster.DataNodeProperties[] stopped = {null};
    loop.on("stop-datanode", args -> stopped[0] = hdfs.stopDataNode(0));
    loop.on("start-datanode", args -> superuser.doAs((PrivilegedExceptionAction<?>) () -> hdfs.restartDataNode(stopped[0], true)));
    loop.on("fail-over", args -> superuser.doAs((PrivilegedExceptionAction<?>) () -> {
      hdfs.transitionToStandby(0);
      hdfs.transitionToActive(1);
      return null;
    }));
  }

  private static void openToAll(FileSystem fs, FileStatus status) throws Exception {
    fs.setPermission(status.getPath(), new FsPermission((short) 0777));
    if (!status.isDirectory()) return;
    for (FileStatus child : fs.listStatus(status.getPath())) openToAll(fs, child);
  }

  /** A line for all below the path: path, mode, owner, modification time. */
  private static void list(CommandLoop loop, FileSystem fs, Path path) throws Exception {
    for (FileStatus status : fs.listStatus(path)) {
      loop.out.printf("%s\t%o\t%s\t%d%n", status.getPath().toUri().getPath(), status.getPermission().toShort(),
          status.getOwner(), status.getModificationTime());
      if (status.isDirectory()) list(loop, fs, status.getPath());
    }
  }
}
