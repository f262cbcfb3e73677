<?xml version="1.0" encoding="UTF-8"?>
<!-- Describes the jar to Gradle and Maven. ./build makes the jar. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>veilstat</groupId>
  <artifactId>veilstat-device</artifactId>
  <version>0.2.0</version>
  <name>Veilstat device</name>
  <description>Send locally private reports to a Veilstat service from the JVM and Android</description>

  <licenses>
    <license>
      <name>Apache-2.0</name>
      <url>https://www.apache.org/licenses/LICENSE-2.0</url>
    </license>
  </licenses>

  <dependencies>
    <dependency>
      <groupId>org.jetbrains.kotlin</groupId>
      <artifactId>kotlin-stdlib</artifactId>
      <version>2.1.0</version>
    </dependency>
  </dependencies>
</project>
