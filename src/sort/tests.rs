use std::os::unix::fs::FileExt;

use fastrand::Rng;

use super::*;
use crate::Silent;

type Item = (Vec<u8>, Vec<u8>, Vec<u8>);

const TINY: SortSizes = SortSizes { slab: 4096, resident: 5 * 4096, frame: 512, window: 3000, read_ahead: 1024 };

fn sort(items: &[Item], sizes: SortSizes, fillers: usize, compress: bool) -> Sorted {
    let mut sorter = Sorter::new(sizes, vec![std::env::temp_dir()]);
    sorter.spill.compress = compress;
    let mut fillers: Vec<Filler> = (0..fillers).map(|_| Filler::default()).collect();
    for (i, (key, tie, payload)) in items.iter().enumerate() {
        let count = fillers.len();
        fillers[i % count].push(&sorter, &Record::encode(key, tie, payload)).unwrap();
        if sorter.is_full() {
            sorter.spill(((items.len() - i) * 40) as u64, &Silent).unwrap();
        }
    }
    fillers.iter_mut().for_each(|filler| filler.flush(&sorter).unwrap());
    sorter.finish(&Silent).unwrap()
}

fn read(mut merge: Merge) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    while let Some(window) = merge.next_window()? {
        items.extend(window.iter().map(|record| (record.key().into(), record.tie().into(), record.payload().into())));
    }
    Ok(items)
}

fn key(shape: u64, i: usize, random: &mut Rng) -> Vec<u8> {
    match shape {
        0 => (0..random.usize(..30)).map(|_| random.u8(..)).collect(),
        1 => (i as u64).to_be_bytes().into(),
        2 => (!i as u64).to_be_bytes().into(),
        3 => [&[b'p'; 70][..], &random.u16(..).to_be_bytes()].concat(),
        4 if random.u8(..10) > 0 => b"one hot key".into(),
        5 => vec![0; random.usize(..200)],
        _ => (0..random.usize(..40)).map(|_| [0, 0, 0, 0, 0, 0, 0, 255][random.usize(..8)]).collect(),
    }
}

#[test]
fn any_keys_and_sizes_give_the_order_of_a_plain_sort() {
    for seed in 0..84 {
        let mut random = Rng::with_seed(seed);
        let is_large = seed % 12 == 11;
        let count = random.usize(..if is_large { 60_000 } else { 4000 });
        let item = |i: usize| {
            let payload_len = if random.u16(..500) == 0 { 6000 } else { random.usize(..20) };
            (key(seed % 7, i, &mut random), (i as u32).reverse_bits().to_be_bytes().into(), vec![i as u8; payload_len])
        };
        let mut items: Vec<Item> = (0..count).map(item).collect();
        let sizes = if is_large { SortSizes { window: 4 * MIB, ..SortSizes::new(4 * MIB, 1) } } else { TINY };
        let sorted = sort(&items, sizes, random.usize(1..5), random.bool());
        items.sort();
        assert!(read(sorted.range(&[], None)).unwrap() == items, "seed {seed}");

        let mut bounds = [0, 1].map(|_| key(seed % 7, random.usize(..=count), &mut random));
        bounds.sort();
        items.retain(|(key, ..)| (&bounds[0]..&bounds[1]).contains(&key));
        assert!(read(sorted.range(&bounds[0], Some(&bounds[1]))).unwrap() == items, "seed {seed}, in a range");
    }
}

fn fixed_size_items(count: usize) -> Vec<Item> {
    (0..count as u64)
        .map(|i| (i.reverse_bits().to_be_bytes().into(), vec![], vec![i as u8; 56 - Record::HEADER_LEN]))
        .collect()
}

#[test]
fn no_record_is_lost_at_a_buffers_edge() {
    let per_slab = TINY.slab / 64;
    for count in (0..=16).flat_map(|slabs| [slabs * per_slab, slabs * per_slab + 1, (slabs + 1) * per_slab - 1]) {
        let mut items = fixed_size_items(count);
        let sorted = sort(&items, TINY, 1, false);
        assert_eq!(sorted.stats.runs_on_disk > 0, count > 5 * per_slab, "{count} records");
        items.sort();
        assert!(read(sorted.range(&[], None)).unwrap() == items, "{count} records");
    }
}

#[test]
fn more_runs_than_fit_take_another_pass() {
    let mut items = fixed_size_items(20_000);
    let sorted = sort(&items, TINY, 1, false);
    assert!(sorted.stats.spilled_bytes > 20_000 * 64 && sorted.stats.runs_on_disk * TINY.frame <= TINY.resident);
    items.sort();
    assert!(read(sorted.range(&[], None)).unwrap() == items);
}

#[test]
fn a_changed_or_truncated_spill_file_is_an_error() {
    let sorted = sort(&fixed_size_items(1000), TINY, 1, false);
    let Some(spill_file::SpillFile::Scratch { file, .. }) = sorted.spill.files.last() else {
        panic!("nothing spilled")
    };
    file.write_all_at(b"changed", 20).unwrap();
    assert!(read(sorted.range(&[], None)).unwrap_err().to_string().contains("has changed"));
    file.set_len(0).unwrap();
    assert!(read(sorted.range(&[], None)).unwrap_err().to_string().contains("cannot read a spill file"));
}
