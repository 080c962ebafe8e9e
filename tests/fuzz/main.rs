//! The fuzzer's checks on seeded mutations, so that they run with plain `cargo test`.

mod checks;

fn mutations(count: usize) -> impl Iterator<Item = Vec<u8>> {
    let seeds: Vec<_> = include_str!("seeds.txt").lines().map(str::as_bytes).collect();
    let mut random = fastrand::Rng::with_seed(4);
    (0..count).map(move |_| {
        // The second line is a candidate for the fast path.
        let seed = seeds[random.usize(..seeds.len())];
        let mut input = [seed, b"\n", &seed[1..], b"\r\n"].concat();
        for _ in 0..random.usize(..4) {
            let (at, donor) = (random.usize(..input.len()), seeds[random.usize(..seeds.len())]);
            match random.u8(..4) {
                0 => input[at] = random.u8(..),
                1 => input[at] = donor[random.usize(..donor.len())],
                2 => input.insert(at, donor[random.usize(..donor.len())]),
                _ => _ = input.remove(at),
            }
        }
        input
    })
}

#[test]
fn frames() {
    mutations(200_000).for_each(|input| checks::frames(&input));
}

#[test]
fn journal() {
    mutations(500).for_each(|input| checks::journal(&input));
}
