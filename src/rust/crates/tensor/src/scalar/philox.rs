//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). A draw is a pure function of its counter
//! and key, so it does not depend on which thread or device computes it.

#[inline(always)]
fn philox(mut counter: [u32; 4], mut key: [u32; 2]) -> [u32; 4] {
    for _ in 0..10 {
        let first = u64::from(counter[0]) * 0xD251_1F53;
        let second = u64::from(counter[2]) * 0xCD9E_8D57;
        counter = [
            (second >> 32) as u32 ^ counter[1] ^ key[0],
            second as u32,
            (first >> 32) as u32 ^ counter[3] ^ key[1],
            first as u32,
        ];
        key = [key[0].wrapping_add(0x9E37_79B9), key[1].wrapping_add(0xBB67_AE85)];
    }
    counter
}

/// Draw `position` of `stream` under `key`: an odd multiple of 2^-53, so never 0 or 1.
#[inline(always)]
pub fn uniform(position: i64, stream: i64, key: i64) -> f64 {
    let low = |x: i64| x as u32;
    let high = |x: i64| (x >> 32) as u32;
    let counter = [low(position), high(position), low(stream), high(stream)];
    let words = philox(counter, [low(key), high(key)]);
    let fraction = (u64::from(words[1]) << 32 | u64::from(words[0])) >> 12;
    f64::from_bits(1f64.to_bits() | fraction) - (1.0 - f64::EPSILON / 2.0)
}

#[cfg(test)]
mod tests {
    use super::philox;

    /// The known answers published with Random123.
    #[test]
    fn known_answers() {
        assert_eq!(philox([0; 4], [0; 2]), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]);
        assert_eq!(philox([!0; 4], [!0; 2]), [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]);
        assert_eq!(
            philox([0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344], [0xa4093822, 0x299f31d0]),
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]
        );
    }
}
