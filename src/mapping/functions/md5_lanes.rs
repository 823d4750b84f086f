//! MD5 (RFC 1321) of many short values at once. One digest is a chain of 64 steps that each wait for the last, so a
//! vector of 16 takes little longer than one.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u32x16};
use md5::{Digest, Md5};

const LANES: usize = 16;
const BLOCK_LEN: usize = 64;
/// What fits one block beside the padding's first byte and the length.
const MAX_LEN: usize = BLOCK_LEN - 1 - size_of::<u64>();
const INITIAL: [u32; 4] = [0x6745_2301, 0xefcd_ab89, 0x98ba_dcfe, 0x1032_5476];
/// The whole part of 2^32 times the absolute sine of 1 to 64.
#[rustfmt::skip]
const SINES: [u32; 64] = [
    0xd76a_a478, 0xe8c7_b756, 0x2420_70db, 0xc1bd_ceee, 0xf57c_0faf, 0x4787_c62a, 0xa830_4613, 0xfd46_9501,
    0x6980_98d8, 0x8b44_f7af, 0xffff_5bb1, 0x895c_d7be, 0x6b90_1122, 0xfd98_7193, 0xa679_438e, 0x49b4_0821,
    0xf61e_2562, 0xc040_b340, 0x265e_5a51, 0xe9b6_c7aa, 0xd62f_105d, 0x0244_1453, 0xd8a1_e681, 0xe7d3_fbc8,
    0x21e1_cde6, 0xc337_07d6, 0xf4d5_0d87, 0x455a_14ed, 0xa9e3_e905, 0xfcef_a3f8, 0x676f_02d9, 0x8d2a_4c8a,
    0xfffa_3942, 0x8771_f681, 0x6d9d_6122, 0xfde5_380c, 0xa4be_ea44, 0x4bde_cfa9, 0xf6bb_4b60, 0xbebf_bc70,
    0x289b_7ec6, 0xeaa1_27fa, 0xd4ef_3085, 0x0488_1d05, 0xd9d4_d039, 0xe6db_99e5, 0x1fa2_7cf8, 0xc4ac_5665,
    0xf429_2244, 0x432a_ff97, 0xab94_23a7, 0xfc93_a039, 0x655b_59c3, 0x8f0c_cc92, 0xffef_f47d, 0x8584_5dd1,
    0x6fa8_7e4f, 0xfe2c_e6e0, 0xa301_4314, 0x4e08_11a1, 0xf753_7e82, 0xbd3a_f235, 0x2ad7_d2bb, 0xeb86_d391,
];

static LEVEL: LazyLock<Level> = LazyLock::new(Level::new);

pub(super) fn digests(values: &[&[u8]]) -> Vec<[u8; 16]> {
    digests_at(*LEVEL, values)
}

fn digests_at(level: Level, values: &[&[u8]]) -> Vec<[u8; 16]> {
    let mut digests = Vec::with_capacity(values.len());
    for values in values.chunks(LANES) {
        let mut blocks = [[0; BLOCK_LEN]; LANES];
        for (block, value) in blocks.iter_mut().zip(values).filter(|(_, value)| value.len() <= MAX_LEN) {
            hfile_format::copy_short(&mut block[..value.len()], value);
            block[value.len()] = 0x80;
            block[MAX_LEN + 1..].copy_from_slice(&(8 * value.len() as u64).to_le_bytes());
        }
        let state = dispatch!(level, simd => compress(simd, &blocks));
        digests.extend(values.iter().enumerate().map(|(lane, value)| match value.len() {
            ..=MAX_LEN => state.iter().rfold(0, |all, words| all << 32 | u128::from(words[lane])).to_le_bytes(),
            _ => Md5::digest(value).into(),
        }));
    }
    digests
}

/// The four words of the state after each lane's block.
#[inline(always)]
fn compress<S: Simd>(simd: S, blocks: &[[u8; BLOCK_LEN]; LANES]) -> [[u32; LANES]; 4] {
    let mut words = [[0; LANES]; 16];
    for (lane, block) in blocks.iter().enumerate() {
        for (word, bytes) in words.iter_mut().zip(block.as_chunks().0) {
            word[lane] = u32::from_le_bytes(*bytes);
        }
    }
    let mut state = [u32x16::splat(simd, 0); 4];
    for (word, initial) in state.iter_mut().zip(INITIAL) {
        *word = u32x16::splat(simd, initial);
    }
    round::<S, 0>(simd, &mut state, &words);
    round::<S, 1>(simd, &mut state, &words);
    round::<S, 2>(simd, &mut state, &words);
    round::<S, 3>(simd, &mut state, &words);
    let mut result = [[0; LANES]; 4];
    for i in 0..4 {
        result[i] = (state[i] + INITIAL[i]).to_array();
    }
    result
}

#[inline(always)]
fn round<S: Simd, const ROUND: usize>(simd: S, state: &mut [u32x16<S>; 4], words: &[[u32; LANES]; 16]) {
    let shifts: [u32; 4] = [[7, 12, 17, 22], [5, 9, 14, 20], [4, 11, 16, 23], [6, 10, 15, 21]][ROUND];
    let (first_word, stride) = [(0, 1), (1, 5), (5, 3), (0, 7)][ROUND];
    for quarter in 0..4 {
        for (step, shift) in (4 * quarter..).zip(shifts) {
            let [a, b, c, d] = *state;
            let mixed = match ROUND {
                0 => b & c | !b & d,
                1 => b & d | c & !d,
                2 => b ^ c ^ d,
                _ => c ^ (b | !d),
            };
            let word = u32x16::load_array_ref(simd, &words[(first_word + stride * step) % 16]);
            let sum = a + word + SINES[16 * ROUND + step] + mixed;
            *state = [d, b + (sum << shift | sum >> (32 - shift)), b, c];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_get_the_librarys_digests_at_any_vector_width() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut value = |_| (0..random.usize(..70)).map(|_| random.u8(..)).collect();
            let values: Vec<Vec<u8>> = (0..seed % 40).map(&mut value).collect();
            let expected: Vec<[u8; 16]> = values.iter().map(|value| Md5::digest(value).into()).collect();
            for level in [Level::baseline(), Level::new()] {
                assert_eq!(
                    digests_at(level, &Vec::from_iter(values.iter().map(Vec::as_slice))),
                    expected,
                    "seed {seed}"
                );
            }
        }
    }
}
