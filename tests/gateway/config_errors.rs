//! A config error speaks of the file, and not of the code that reads it.

use crate::support::Site;

#[test]
fn errors_name_keys_as_the_file_spells_them() {
    for (config, want) in [
        ("[[stream]]\nname = 'a'\nvalu = 1", "line 3: stream[0].valu: unknown field"),
        ("[[stream]]\n[[stream]]\nstatus = 'ok'", "line 3: stream[1].status: invalid type"),
        ("[[stream]]\nformat = 'xml'", "line 2: stream[0].format: unknown variant"),
        ("[[stream]]\nvalues = [true]", "line 2: stream[0].values: expected a name"),
        ("[[stream]]\npath = 2013-04-26", "line 2: stream[0].path: "),
        ("[stream]\nname = 'a'", "begin each with [[stream]]"),
        ("stream = [1]", "expected a table"),
        ("stream = [2013-04-26]", "a date or time does not belong here"),
        ("hdfs = 2013-04-26", "line 1: hdfs: a date or time does not belong here"),
        ("trusted_proxies = ['10.0.0.0/33']", "trusted_proxies: \"10.0.0.0/33\" is not an address"),
        ("trusted_proxies = '10.0.0.1'", "expected a list"),
    ] {
        let error = Site::new(config).fail(&["serve"]);
        assert!(error.contains(want) && !error.contains("$__"), "{config}: {error}");
    }
}
