// An HDFS NameNode and two DataNodes in one process, for tests. It creates the file `ready` once it
// can be written to. Usage: Hdfs PORT
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

public class Hdfs {
  public static void main(String[] arguments) throws Exception {
    var settings = new HdfsConfiguration();
    settings.set("fs.defaultFS", "hdfs://127.0.0.1:" + arguments[0]);
    settings.set("hadoop.tmp.dir", Path.of("data").toAbsolutePath().toString());
    settings.set("dfs.datanode.hostname", "127.0.0.1");
    settings.set("dfs.datanode.address", "127.0.0.1:0");
    settings.set("dfs.datanode.ipc.address", "127.0.0.1:0");
    settings.set("dfs.replication", "2");
    // Small enough for the tests' files to span several blocks.
    settings.set("dfs.blocksize", "4m");
    // Or closing a file often waits half a second for a DataNode to report its last block.
    // It takes effect only with more than one replica.
    settings.set("dfs.namenode.file.close.num-committed-allowed", "1");
    // These loggers need a Log4j class that the jar lacks.
    settings.set("dfs.namenode.metrics.logger.period.seconds", "0");
    settings.set("dfs.datanode.metrics.logger.period.seconds", "0");
    DefaultMetricsSystem.setMiniClusterMode(true); // or the nodes clash over their metrics
    NameNode.format(settings);
    var names = new NameNode(settings);
    for (String folder : new String[] {"first", "second"}) {
      var own = new HdfsConfiguration(settings);
      own.set("dfs.datanode.data.dir", Path.of(folder).toUri().toString());
      DataNode.createDataNode(new String[0], own);
    }
    // A DataNode takes blocks once its first heartbeat has told of its free space.
    var nodes = names.getNamesystem().getBlockManager().getDatanodeManager();
    while (nodes.getDatanodes().stream().filter(node -> node.getRemaining() > 0).count() < 2) {
      Thread.sleep(50);
    }
    Files.createFile(Path.of("ready"));
    names.join();
  }
}
