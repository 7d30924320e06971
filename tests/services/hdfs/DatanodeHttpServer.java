// Stands in for the DataNode's web server, which needs a Jetty that Trino's Hadoop jar leaves out.
package org.apache.hadoop.hdfs.server.datanode.web;

import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;

public class DatanodeHttpServer {
  public DatanodeHttpServer(Configuration settings, DataNode node, ServerSocketChannel channel) {}

  public void start() {}

  public void close() {}

  public InetSocketAddress getHttpAddress() {
    return null;
  }

  public InetSocketAddress getHttpsAddress() {
    return null;
  }
}
