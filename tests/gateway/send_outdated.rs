//! A `send --state` file that is older than what the gateway has had under it.

use std::fs;

use crate::copies::{PATH, frames};
use crate::send::send;
use crate::support::Site;

#[test]
fn an_outdated_state_fails_on_every_run_until_it_has_a_new_sender() {
    // The gateway answers 422 to a state that is one piece behind, and 409 to one further behind.
    for later in ["2", "2 3"] {
        let site = Site::new("");
        let gateway = site.start();
        let send_file = |value: &str| {
            fs::write(site.path(value), frames(value)).unwrap();
            send(&site, &gateway, "/raw-data", &format!("--state state {value}"));
        };
        send_file("1");
        let outdated = fs::read_to_string(site.path("state")).unwrap();
        later.split(' ').for_each(send_file);
        fs::write(site.path("state"), outdated).unwrap();

        fs::write(site.path("4"), frames("4")).unwrap();
        let url = format!("http://{}/raw-data", gateway.listen);
        for _ in 0..3 {
            let output = site.fail(&["send", "--url", &url, "--state", "state", "4"]);
            assert!(output.contains("an older copy"), "{output}");
        }

        let state = fs::read_to_string(site.path("state")).unwrap();
        let header: serde_json::Value =
            serde_json::from_str(state.lines().next().unwrap()).unwrap();
        let (old, new) = (header["sender"].as_str().unwrap(), uuid::Uuid::new_v4().to_string());
        fs::write(site.path("state"), state.replacen(old, &new, 1)).unwrap();
        send_file("4");
        assert_eq!(site.read(PATH), frames(&format!("1 {later} 4")));
    }
}
