#!/usr/bin/env bash
# Real HBase, HDFS and ZooKeeper in one JVM, on loopback. Needs a JDK 17 and Maven.
#
#   minihbase.sh start DIR [OPTION...]   start in the background; client configs are in DIR/conf
#   minihbase.sh stop DIR
#   minihbase.sh run DIR [OPTION...]     run until standard input closes, taking commands from it
#   minihbase.sh hbase CONF_DIR completebulkload ARG...   HBase's own load tool
#   minihbase.sh java ARG...             java, with HBase and the classes in java/
#   minihbase.sh classpath | jvm-flags | jdk
#
# HBASE_VERSION chooses another release, such as 2.4.18 or 2.5.13-hadoop3.
# HBASE_JAVA_HOME names the JDK 17, unless it is in /usr/lib/jvm. These releases of HBase run on no later one.
# OPTION: a setting as NAME=VALUE, or one of the words that java/MiniHBase.java lists.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
version=${HBASE_VERSION:-2.6.1-hadoop3}
cache=${HFILEGEN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/hfilegen}/minihbase/${HBASE_VERSION:-default}

jvm_flags() {
  echo -Djava.net.preferIPv4Stack=true -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true
  for package in java.io java.nio sun.nio.ch java.lang java.lang.reflect java.lang.invoke jdk.internal.ref \
    java.util java.util.concurrent java.util.concurrent.atomic java.net sun.security.x509 sun.security.util \
    sun.util.calendar; do
    echo "--add-opens=java.base/$package=ALL-UNNAMED"
  done
  for package in java.base/jdk.internal.misc java.base/sun.net.dns java.base/sun.net.util \
    java.security.jgss/sun.security.krb5; do
    echo "--add-exports=$package=ALL-UNNAMED"
  done
}

jdk() {
  for home in "${HBASE_JAVA_HOME:-}" /usr/lib/jvm/*-17 /usr/lib/jvm/*-17-*; do
    if [ -n "$home" ] && [ -x "$home/bin/javac" ]; then echo "$home" && return; fi
  done
  echo "HBase needs a JDK 17: install one, or name it in HBASE_JAVA_HOME" >&2
  return 1
}

digest() { cat "$@" | sha256sum | cut -c1-16; }

# Fetches the jars and compiles java/, each only when its sources have changed.
classpath() {
  local jars="$cache/jars-$(digest "$here/pom.xml")"
  local classes="$cache/classes-$(digest "$here/pom.xml" "$here"/java/*.java)"
  # The judge of single files uses classes that differ between releases.
  local sources=("$here"/java/*.java)
  [ -z "${HBASE_VERSION:-}" ] || sources=(-sourcepath "$here/java" "$here/java/MiniHBase.java")
  mkdir -p "$cache"
  (
    flock 9
    if [ ! -f "$jars" ]; then
      mvn -B -q -f "$here/pom.xml" "-Dhbase.version=$version" dependency:build-classpath \
        "-Dmdep.outputFile=$jars.new" || exit
      mv "$jars.new" "$jars"
    fi
    if [ ! -d "$classes" ]; then
      "$(jdk)/bin/javac" -proc:none -nowarn -cp "$(cat "$jars")" -d "$classes.new" "${sources[@]}" || exit
      mv "$classes.new" "$classes"
    fi
  ) 9>"$cache/lock" >&2 || return
  echo "$here/conf:$classes:$(cat "$jars")"
}

run_java() {
  local path
  path=$(classpath)
  # shellcheck disable=SC2046
  exec "$(jdk)/bin/java" $(jvm_flags) "-Djdk.net.hosts.file=$(hosts_file)" -cp "${FIRST_ON_CLASSPATH:+$FIRST_ON_CLASSPATH:}$path" "$@"
}

# Java resolves every name to loopback, this host's own too.
hosts_file() {
  echo "127.0.0.1 localhost $(hostname)" >"$cache/hosts.$$"
  mv "$cache/hosts.$$" "$cache/hosts"
  echo "$cache/hosts"
}

read -ra quick_start <<<"${MINIHBASE_JVM_FLAGS:--XX:TieredStopAtLevel=1 -XX:+UseSerialGC}"
command=${1:-}
shift || true
case $command in
  run)
    if [[ " $* " = *" kerberos="* ]]; then
      source "$here/kdc.sh"
      start_kdc "$(realpath -m "$1")/kdc" >&2
    fi
    run_java -Xmx3g "${quick_start[@]}" MiniHBase "$@"
    ;;
  start)
    dir=${1:?give a folder for the cluster}
    mkdir -p "$dir"
    if [ -e "$dir/pid" ]; then
      echo "$dir has held a cluster before: stop it and choose a new folder" >&2
      exit 1
    fi
    "$0" run "$@" detached </dev/null >"$dir/out" 2>"$dir/log" &
    echo $! >"$dir/pid"
    until grep -qs '^ok' "$dir/out"; do
      kill -0 $! 2>/dev/null || { tail -n 40 "$dir/log" >&2; exit 1; }
      sleep 0.5
    done
    echo "HDFS is $(head -n 1 "$dir/out"), and the client configs are in $dir/conf"
    ;;
  stop)
    pid=$(cat "${1:?give the folder of the cluster}/pid")
    if grep -qas MiniHBase "/proc/$pid/cmdline"; then kill -9 "$pid"; fi
    ;;
  hbase)
    conf=${1:?give a config folder}
    # Without this file, Java's client would try ZooKeeper's default port.
    [ -f "$conf/hbase-site.xml" ] || { echo "$conf/hbase-site.xml is missing" >&2; exit 2; }
    [ "${2:-}" = completebulkload ] || { echo "only completebulkload is offered" >&2; exit 2; }
    FIRST_ON_CLASSPATH=$conf run_java "${quick_start[@]}" org.apache.hadoop.hbase.tool.BulkLoadHFilesTool "${@:3}"
    ;;
  java) run_java "$@" ;;
  classpath) classpath ;;
  jvm-flags) jvm_flags ;;
  jdk) jdk ;;
  *)
    sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
    exit 2
    ;;
esac
