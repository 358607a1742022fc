#!/usr/bin/env bash
# Fetches Kafka's jars with Maven into .tools/kafka, unless they are there.
set -euo pipefail
cd "$(dirname "$0")/../.."

version=4.4.0
scripts/need.sh java
[ ! -e ".tools/kafka/kafka_2.13-$version.jar" ] || exit 0
scripts/need.sh maven

echo "need: fetching Kafka $version into .tools/kafka" >&2
mkdir -p .tools
work=$(mktemp -d .tools/kafka.XXXXXX)
trap 'rm -rf "$work"' EXIT
cat >"$work/pom.xml" <<POM
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>graft</groupId><artifactId>kafka</artifactId><version>0</version>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>$version</version></dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
POM
mvn --quiet --batch-mode --file "$work/pom.xml" \
	org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies -DoutputDirectory=jars >&2
rm -rf .tools/kafka
mv "$work/jars" .tools/kafka
