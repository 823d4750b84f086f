use fastrand::Rng;

use super::guess::Guess;
use super::*;

/// Random stretches and repeats of every length at which a format changes its form, and a guess for each repeat.
fn payload_with_repeats(random: &mut Rng, len: usize) -> (Vec<u8>, Vec<Guess>) {
    let (mut payload, mut guesses) = (Vec::new(), Vec::new());
    let some_len = |random: &mut Rng| {
        let most = [1, 20, 70, 70, 300, 600, 70_000][random.usize(..if len > 70_000 { 7 } else { 6 })];
        random.usize(..most)
    };
    while payload.len() < len {
        let literals = some_len(random);
        payload.extend(std::iter::repeat_with(|| random.u8(..)).take(literals));
        let (distance, repeat) = (random.usize(1..=1 << random.clone().u8(..17)).min(payload.len()), some_len(random));
        guesses.push(Guess { at: (payload.len() + random.usize(..=repeat.min(32))) as u32, distance: distance as u16 });
        (0..repeat.min(distance * repeat)).for_each(|_| payload.push(payload[payload.len() - distance]));
        if random.u8(..4) == 0 {
            guesses.push(Guess {
                at: random.u32(..=2 * payload.len() as u32),
                distance: random.u16(..) >> random.u8(..16),
            });
        }
    }
    payload.truncate(len);
    (payload, guesses)
}

fn compress(codec: Codec, level: Level, confirmer: &mut Confirmer, chunk: &[u8], guesses: &[Guess]) -> Vec<u8> {
    let (found, mut out) = (dispatch!(level, simd => confirmer.confirm(simd, chunk, 0, guesses)), Vec::new());
    make_room(&mut out, chunk.len());
    let len = match codec {
        Codec::Lz4 => tokens::write::<Lz4>(&found, &mut out),
        _ => tokens::write::<Snappy>(&found, &mut out),
    };
    out[..len].into()
}

#[test]
fn any_guesses_give_what_the_libraries_decompress_to_the_input() {
    let (mut used, mut plain, mut packed) = (Confirmer::default(), 0, 0);
    for seed in 0..3000 {
        let mut random = Rng::with_seed(seed);
        let len = if seed % 50 == 0 { 80_000 } else { random.usize(1..=1 << (seed % 14)) };
        let (mut chunk, guesses) = payload_with_repeats(&mut random, len);
        chunk.truncate(Guide::CHUNK_LEN);
        for codec in [Codec::Snappy, Codec::Lz4] {
            let ours = compress(codec, Level::new(), &mut used, &chunk, &guesses);
            let back = match codec {
                Codec::Lz4 => lz4::block::decompress(&ours, Some(chunk.len() as i32)).ok(),
                _ => snap::raw::Decoder::new().decompress_vec(&ours).ok(),
            };
            assert!(back.as_ref() == Some(&chunk), "{codec}, seed {seed}");
            let narrow = compress(codec, Level::baseline(), &mut Confirmer::default(), &chunk, &guesses);
            assert!(ours == narrow, "{codec}, seed {seed}: the vector width or an earlier chunk changed the bytes");
            (plain, packed) = (plain + chunk.len(), packed + ours.len());
        }
    }
    assert!(packed < plain * 3 / 4, "{packed} of {plain} bytes");
}

#[test]
fn guesses_do_not_depend_on_the_vector_width_or_on_earlier_blocks() {
    let mut used = Guesser::default();
    for seed in 0..300 {
        let (mut random, mut payload, mut outline) = (Rng::with_seed(seed), Vec::new(), Outline::default());
        for _ in 0..random.usize(1..20) {
            let mut text = |payload: &mut Vec<u8>, most: usize| {
                let len = random.usize(1..most);
                payload.extend(std::iter::repeat_with(|| b"{\":_a"[random.usize(..5)]).take(len));
                payload.len() as u32
            };
            let (start, key_end) = (payload.len() as u32, text(&mut payload, 90));
            let (value_start, end) = (text(&mut payload, 9), text(&mut payload, 200));
            outline.rows.push(outline::RowMark {
                first_cell: outline.cells.len() as u32,
                key_end,
                key_len: key_end - start,
            });
            outline.cells.push(outline::CellMark { start, value_start, end, column: 1 });
        }
        let guess = |guesser: &mut Guesser, level: Level| {
            dispatch!(level, simd => guesser.guess(simd, &payload, &outline));
            Vec::from_iter(guesser.guesses().iter().map(|guess| (guess.at, guess.distance)))
        };
        assert_eq!(guess(&mut used, Level::new()), guess(&mut Guesser::default(), Level::baseline()), "seed {seed}");
    }
}
