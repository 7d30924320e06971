// Apache Hive's metastore on an embedded Derby database, for tests. Hive's own launcher listens on
// every interface, so this one opens the socket itself. Usage: Metastore PORT
import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

public class Metastore {
  public static void main(String[] arguments) throws Exception {
    HiveConf settings = new HiveConf();
    TxnDbUtil.prepDb(settings); // the tables that hold locks
    var handler = new HiveMetaStore.HMSHandler("tests", settings, false);
    var processor = new TSetIpAddressProcessor<>(RetryingHMSHandler.getProxy(settings, handler, false));
    var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
    new TThreadPoolServer(new TThreadPoolServer.Args(new TServerSocket(address)).processor(processor)).serve();
  }
}
