#!/usr/bin/env bash
# Has eight releases of Hive write FOLDER/rows.txt as ORC and Parquet, in New York. Needs Maven.
#
#   JAVA8=/path/to/jdk8 make.sh FOLDER
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
out=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

dependency() { echo "<dependency><groupId>$1</groupId><artifactId>$2</artifactId><version>$3</version></dependency>"; }
cat >pom.xml <<EOF
<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>x</artifactId><version>1</version><dependencies>
$(dependency org.apache.hadoop hadoop-client 3.3.6) $(dependency commons-lang commons-lang 2.6)
$(dependency org.codehaus.jackson jackson-mapper-asl 1.9.13) $(dependency org.jodd jodd-core 3.5.2)
</dependencies></project>
EOF
mvn -q dependency:copy-dependencies -DoutputDirectory=hadoop
"$JAVA8/bin/javac" -cp 'hadoop/*' -d . "$here/WriteRows.java"

for hive in 0.12.0 0.13.1 1.1.1 1.2.2 2.3.9 3.1.1 3.1.3 4.0.1; do
  case $hive in
  0.12.*) more="org.apache.hive:hive-serde:$hive org.apache.hive:hive-common:$hive" ;;
  0.13.*) more=com.twitter:parquet-hadoop-bundle:1.3.2 ;;
  1.*) more=com.twitter:parquet-hadoop-bundle:1.6.0 ;;
  *) more= ;;
  esac
  for artifact in "org.apache.hive:hive-exec:$hive" $more; do
    mvn -q dependency:copy -Dartifact="$artifact" -DoutputDirectory="$hive"
  done
  # Before 2, Hive refuses to start on a Hadoop that calls itself 3.
  [[ $hive > 2 ]] || echo version=2.7.0 >"$hive/common-version-info.properties"
done

# write HIVE ROWS NAME SETTING...
write() {
  "$JAVA8/bin/java" -Duser.timezone=America/New_York -cp ".:$1:$1/*:hadoop/*" WriteRows "$2" "$out/$1$3" \
    'field.delim=|' collection.delim=, colelction.delim=, 'mapkey.delim=~' "${@:4}"
}
names=columns=id,ts,s,h,l,m,d,n
types='columns.types=int:timestamp:string:bigint:array<string>:map<string,int>:date:decimal(18,2)'
rows=$out/rows.txt
write 0.12.0 "$rows" .orc "$names" "${types%(*}"
for hive in 0.13.1 1.1.1 1.2.2 2.3.9 3.1.1 3.1.3 4.0.1; do
  write $hive "$rows" .orc "$names" "$types"
  case $hive in
  # Strings stand in for the types that their Parquet lacks.
  0.13.1) write $hive "$rows" .parquet "$names" "$(sed -E 's/timestamp|date|decimal.*/string/g' <<<"$types")" ;;
  1.1.1) write $hive "$rows" .parquet "$names" "${types/date/string}" ;;
  *) write $hive "$rows" .parquet "$names" "$types" ;;
  esac
done
write 4.0.1 "$rows" -legacy.parquet "$names" "$types" hive.parquet.timestamp.write.legacy.conversion.enabled=true
write 4.0.1 "$rows" -int64.parquet "$names" "$types" hive.parquet.write.int64.timestamp=true

seq -f 'ORDER-2024-%08g' 1000 >orders.txt
write 1.2.2 orders.txt -orders.parquet columns=s columns.types=string \
  parquet.writer.version=PARQUET_2_0 parquet.page.size=1024 parquet.enable.dictionary=false
