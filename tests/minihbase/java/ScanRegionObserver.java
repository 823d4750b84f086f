package org.apache.phoenix.coprocessor;

import org.apache.hadoop.hbase.coprocessor.RegionCoprocessor;

/** Does nothing. It has the name of one that Phoenix puts on its tables, so that such a table can be opened. */
public final class ScanRegionObserver implements RegionCoprocessor {}
