//! What must hold for any bytes. Both the fuzzer and the seeded tests call these.

use std::sync::Arc;

use metergate::frame::clean::DayPattern;
use metergate::frame::time::{Clock, DateOrder, Rules, Zone};
use metergate::frame::{id, native, text};
use metergate::journal::record::{Batch, Entries, Lines, Target};
use metergate::journal::{Class, Item, Log, Mark, QuotaPool, SegmentKind, Segments};
use metergate::sys::disk::{Modes, OsDisk};

/// A line is refused, or is stored as one line that reads back as itself. The fast path takes
/// only lines that the general one stores unchanged.
pub fn frames(input: &[u8]) {
    let Some((&choice, body)) = input.split_first() else { return };
    let zone = [Zone::UTC, "America/St_Johns".parse().unwrap()][usize::from(choice & 1)];
    let date_order = [DateOrder::Ymd, DateOrder::Dmy, DateOrder::Mdy][usize::from(choice) % 3];
    let rules = Rules { zone, date_order, ..Rules::default() };
    let clock = Clock { rules: &rules, now_ms: 1_800_000_000_000 };
    let body = text::utf8(body);
    let (mut rest, mut pattern) = (&body[..], None::<DayPattern>);
    while !rest.is_empty() {
        let (line, clean) = (text::line(rest).0, pattern.as_ref().and_then(|fast| fast.take(rest)));
        rest = text::line(rest).1;
        let Ok(frame) = native::parse(line, &clock) else {
            assert!(clean.is_none(), "the fast path took a reject");
            continue;
        };
        let (mut stored, mut again) = (Vec::new(), Vec::new());
        frame.write(&mut stored);
        let (content, after) = text::line(&stored);
        assert!(after.is_empty() && str::from_utf8(content).unwrap().split(',').count() == 3);
        native::parse(content, &clock).expect("a stored line is a frame").write(&mut again);
        assert_eq!(stored, again);
        if let Some(clean) = clean {
            let mut directory = Vec::new();
            id::write_directory(frame.id.as_bytes(), &mut directory);
            assert_eq!(
                (clean.line, &line[..clean.id_len], clean.rest),
                (content, &directory[..], rest)
            );
        }
        pattern = DayPattern::after(&frame.time, &clock, &mut again);
    }
}

/// Whatever lies between two records, both are read, and the log opens and takes more.
pub fn journal(input: &[u8]) {
    let dir = tempfile::tempdir().unwrap();
    let files = Segments { disk: Arc::new(OsDisk::new(Modes::PRIVATE)), dir: dir.path().into() };
    let open =
        || Log::open(files.clone(), QuotaPool::new(1 << 30).quota(1), Mark::default()).unwrap();
    let append = |log: &Log, bytes: &[u8]| {
        let mut batch = Batch::default();
        batch.push(&Target { path: b"a/b", key: 0..1 }, Lines::FRAME, bytes);
        log.append(&mut batch, Class::Meter, 0).unwrap() as usize
    };
    let log = open();
    let middle = append(&log, b"first\n");
    append(&log, b"second\n");
    let path = files.path(0, SegmentKind::Open);
    let whole = std::fs::read(&path).unwrap();
    // The first byte chooses how much of a real record the noise begins with.
    let Some((&cut, noise)) = input.split_first() else { return };
    let torn = &whole[..usize::from(cut) % middle];
    std::fs::write(&path, [&whole[..middle], torn, noise, &whole[middle..], torn, noise].concat())
        .unwrap();

    let log = open();
    append(&log, b"third\n");
    let (mut reader, mut read) = (log.read(0..log.end().position), Vec::new());
    while let Some(item) = reader.read().unwrap() {
        if let Item::Record(_, payload) = item {
            Entries(payload).for_each(|entry| read.push(entry.bytes.to_vec()));
        }
    }
    // Noise may happen to complete the torn record.
    read.retain(|bytes| bytes != b"first\n" || torn.is_empty());
    assert!(read.ends_with(&[b"second\n".to_vec(), b"third\n".to_vec()]), "{read:?}");
    assert!(Entries(noise).map(|entry| entry.bytes.len()).sum::<usize>() <= noise.len());
}
