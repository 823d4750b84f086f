#!/usr/bin/env bash
# Prints, a word on each line, the command that runs Java with Spark, HBase and the classes in this folder.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
minihbase=$here/../../tests/minihbase/minihbase.sh
cache=${HFILEGEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hfilegen}/spark

spark=$("$here/../python.sh" --with pyspark==4.3.0 -c 'import pyspark; print(pyspark.__path__[0])')
# Spark brings its own Hadoop.
hbase=$("$minihbase" classpath | tr : '\n' |
  grep -E '/(hbase-|protobuf-java|opentelemetry|disruptor|caffeine|agrona)[^/]*\.jar$' | grep -v -- '-tests\.jar' | paste -sd:)
# TableSnapshotInputFormat, which the test cluster has no use for.
version=$(sed -E 's|.*/hbase-server/([^/]*)/.*|\1|' <<<"$hbase")
mapreduce=$cache/hbase-mapreduce-$version.jar
[ -f "$mapreduce" ] ||
  mvn -B -q dependency:copy "-Dartifact=org.apache.hbase:hbase-mapreduce:$version" "-DoutputDirectory=$cache" >&2
jars="$spark/jars/*:$hbase:$mapreduce:$here/../../tests/minihbase/conf"
classes=$cache/classes-$(cat "$here"/*.java | sha256sum | cut -c1-16)
if [ ! -d "$classes" ]; then
  javac -proc:none -nowarn -cp "$jars" -d "$classes.$$" "$here"/*.java >&2
  mv "$classes.$$" "$classes"
fi

echo java
"$minihbase" jvm-flags | tr ' ' '\n'
printf '%s\n' -Xmx4g -XX:+UseParallelGC -cp "$classes:$jars"
