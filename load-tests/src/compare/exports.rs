//! A day of half hours in the shapes of file that only a mapping can read.

use std::io::{Cursor, Write};

use anyhow::Result;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::households::scattered_watt_hours;

const MIDNIGHT_UNIX: u64 = 1_709_510_400;

pub struct Export {
    pub name: &'static str,
    /// The mapping, as flags of `send`.
    pub flags: &'static str,
    /// Gives the file for so many meters.
    pub write: fn(u64) -> Result<Vec<u8>>,
}

pub const EXPORTS: [Export; 6] = [
    Export { name: "NEM12", flags: "--format nem12", write: nem12 },
    Export { name: "SenML", flags: "--format senml", write: senml },
    Export {
        name: "nested JSON",
        flags: "--id /meters/*/id --time /meters/*/readings/*/t --value /meters/*/readings/*/v",
        write: nested_json,
    },
    Export {
        name: "a column for each interval",
        flags: "--id 1 --date 2 --values 3..50 --interval 30min",
        write: interval_columns,
    },
    Export {
        name: "channels in windows-1252",
        flags: "--id Zähler --channel Art --time Ende --interval-end 30min --value kWh \
                --date-order dmy --encoding windows-1252",
        write: channels,
    },
    Export { name: "xlsx", flags: "--id 1 --time 2 --value 3", write: workbook },
];

fn joined(count: u64, separator: &str, item: impl Fn(u64) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn value(meter: u64, slot: u64) -> String {
    format!("0.{:03}", scattered_watt_hours(meter, slot))
}

fn day_of_values(meter: u64) -> String {
    joined(48, ",", |slot| value(meter, slot))
}

fn clock(slot: u64) -> String {
    format!("{:02}:{:02}", slot / 2, slot % 2 * 30)
}

fn nem12(meters: u64) -> Result<Vec<u8>> {
    let channels = joined(meters, "", |meter| {
        let values = day_of_values(meter);
        format!(
            "200,6{meter:09},E1,E1,E1,N1,M{meter},kWh,30,\n300,20240304,{values},A,,,20240305010000,\n"
        )
    });
    Ok(format!("100,NEM12,202403050100,MDP,RETAILER\n{channels}900\n").into())
}

fn senml(meters: u64) -> Result<Vec<u8>> {
    let records = joined(meters * 48, ",\n", |record| {
        let (meter, slot) = (record / 48, record % 48);
        let base = format!(r#""bn":"m{meter}:","bt":{MIDNIGHT_UNIX},"#);
        let (base, value) = (if slot == 0 { &*base } else { "" }, value(meter, slot));
        format!(r#"{{{base}"n":"energy","t":{},"v":{value}}}"#, slot * 1800)
    });
    Ok(format!("[{records}]\n").into())
}

fn nested_json(meters: u64) -> Result<Vec<u8>> {
    let meters = joined(meters, ",\n", |meter| {
        let reading = |slot| {
            format!(r#"{{"t":"2024-03-04T{}:00Z","v":{}}}"#, clock(slot), value(meter, slot))
        };
        format!(r#"{{"id":"m{meter}","readings":[{}]}}"#, joined(48, ",", reading))
    });
    Ok(format!("{{\"meters\":[{meters}]}}\n").into())
}

fn interval_columns(meters: u64) -> Result<Vec<u8>> {
    Ok(joined(meters, "", |meter| format!("m{meter},2024-03-04,{}\n", day_of_values(meter))).into())
}

fn channels(meters: u64) -> Result<Vec<u8>> {
    let rows = joined(meters * 48, "", |row| {
        let (meter, slot) = (row / 48, row % 48);
        let value = value(meter, slot).replace('.', ",");
        format!("m{meter};Bezug;04.03.2024 {};{value}\r\n", clock(slot + 1))
    });
    Ok([b"Z\xe4hler;Art;Ende;kWh\r\n", rows.as_bytes()].concat())
}

fn workbook(meters: u64) -> Result<Vec<u8>> {
    let text = |text: String| format!(r#"<c t="inlineStr"><is><t>{text}</t></is></c>"#);
    let rows = joined(meters * 48, "", |row| {
        let (meter, slot) = (row / 48, row % 48);
        let (id, time) = (text(format!("m{meter}")), text(format!("2024-03-04 {}", clock(slot))));
        format!("<row>{id}{time}<c><v>{}</v></c></row>", value(meter, slot))
    });
    let relation = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="rId1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let sheets =
        r#"<workbook><sheets><sheet name="Day" sheetId="1" r:id="rId1"/></sheets></workbook>"#;
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, xml) in [
        ("_rels/.rels", relation("officeDocument", "xl/workbook.xml")),
        ("xl/workbook.xml", sheets.into()),
        ("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/day.xml")),
        ("xl/worksheets/day.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        zip.start_file(name, SimpleFileOptions::default())?;
        zip.write_all(xml.as_bytes())?;
    }
    Ok(zip.finish()?.into_inner())
}
