// Stands in for the NameNode's web server, which needs a Jetty that Trino's Hadoop jar leaves out.
package org.apache.hadoop.hdfs.server.namenode;

import java.net.InetSocketAddress;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.namenode.startupprogress.StartupProgress;

public class NameNodeHttpServer {
  NameNodeHttpServer(Configuration settings, NameNode node, InetSocketAddress address) {}

  void start() {}

  void stop() {}

  void setFSImage(FSImage image) {}

  void setNameNodeAddress(InetSocketAddress address) {}

  void setStartupProgress(StartupProgress progress) {}
}
