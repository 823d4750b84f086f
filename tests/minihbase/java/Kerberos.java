import java.io.File;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hbase.security.token.TokenProvider;
import org.apache.hadoop.security.UserGroupInformation;

/** The settings of a secure cluster. kdc.sh has made the principals, and one serves all the daemons. */
final class Kerberos {
  private static final String PRINCIPAL = "hbase/localhost@MINIHBASE.TEST";

  /** The protection is authentication, integrity or privacy. */
  static void enable(File dir, Configuration site, String protection) throws Exception {
    String keytab = new File(dir, "kdc/hbase.keytab").getPath();
    System.setProperty("java.security.krb5.conf", new File(dir, "kdc/krb5.conf").getPath());
    site.set("hadoop.security.authentication", "kerberos");
    site.set("hbase.security.authentication", "kerberos");
    for (String daemon : List.of("dfs.namenode", "dfs.datanode", "hbase.master", "hbase.regionserver")) {
      site.set(daemon + ".kerberos.principal", PRINCIPAL.replace("localhost", daemon.startsWith("hbase") ? "_HOST" : "localhost"));
      site.set(daemon + ".keytab.file", keytab);
    }
    site.set("dfs.web.authentication.kerberos.principal", "HTTP/localhost@MINIHBASE.TEST");
    site.set("dfs.web.authentication.kerberos.keytab", keytab);
    for (String name : List.of("hadoop.rpc.protection", "dfs.data.transfer.protection", "hbase.rpc.protection")) {
      site.set(name, protection);
    }
    site.set("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
    site.setBoolean("dfs.block.access.token.enable", true);
    site.setBoolean("ignore.secure.ports.for.testing", true);

    ProductionCommands.configure(dir, site, List.of("acls"));
    ProductionCommands.addCoprocessor(site, "region", TokenProvider.class);
    UserGroupInformation.setConfiguration(site);
    UserGroupInformation.loginUserFromKeytab(PRINCIPAL, keytab);
  }
}
