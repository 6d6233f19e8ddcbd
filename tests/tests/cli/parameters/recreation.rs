//! Deleted parameters come back.

use serde_json::json;
use undrift_tests::parameters::Parameters;
use undrift_tests::scenario::PROTECT;
use undrift_tests::ssm::{Behaviour, Failure};

use super::{FULL, Site, notice};
use crate::VALUE;

#[tokio::test]
async fn every_kind_returns_whole_and_as_one_version_whichever_way_aws_behaves() {
    let sites = [Site::new(Behaviour::default()).await, Site::new(Behaviour::OTHER).await];
    std::thread::scope(|scope| {
        for site in &sites {
            scope.spawn(move || delete_and_recreate(site));
        }
    });
}

/// Returns their names.
fn put_every_kind(site: &Site) -> Vec<String> {
    let ssm = &site.ssm;
    site.put_full();
    ssm.overwrite(FULL, &json!({ "Value": format!("{VALUE} second {}", "y".repeat(5000)) }));
    ssm.call("LabelParameterVersion", &json!({ "Name": FULL, "Labels": ["live"] }));
    let longest = format!("/{}", "n".repeat(1011 - ssm.arn("").len()));
    for name in ["foo", "/one", &"/a".repeat(15), &longest, "/app/lost-reply", "/app/throttled"] {
        ssm.put_parameter(name, PROTECT, &json!({}));
    }
    ssm.put_parameter("/app/plain", PROTECT, &json!({ "Type": "String" }));
    ssm.put_parameter(
        "/app/list",
        PROTECT,
        &json!({ "Type": "StringList", "Value": format!("a,{VALUE},b") }),
    );
    let document = json!({ "password": VALUE }).to_string();
    let fields =
        json!({ "Type": "String", "Tier": "Advanced", "DataType": "json", "Value": document });
    ssm.put_parameter("/app/json", PROTECT, &fields);
    // It has no room for the tag that undrift adds while it works.
    ssm.put_parameter("/app/tags", PROTECT, &json!({}));
    for number in 1..50 {
        ssm.tag_parameter("/app/tags", &format!("t{number}"), "v");
    }
    ssm.parameter_names()
}

fn delete_and_recreate(site: &Site) {
    let (ssm, shell, names) = (&site.ssm, &site.shell, put_every_kind(site));
    site.run(0);
    site.assert_no_writes();
    let before: Vec<_> = names.iter().map(|name| ssm.contents(name)).collect();
    for name in &names {
        ssm.delete_parameter(name);
    }
    let plan = shell.run("plan --json").exits(1).stdout;
    assert_eq!(plan.matches(r#""recreate""#).count(), names.len(), "{plan}");

    site.configure("[[require]]\nname = 'ssm:/app/made'\ncreate = { random = 40 }");
    ssm.fail("PutParameter", "/app/lost-reply", Failure::LostReply, 1);
    ssm.fail("PutParameter", "/app/made", Failure::LostReply, 1);
    ssm.fail("PutParameter", "/app/throttled", Failure::Throttled, 1);
    let ran = site.run(0);
    for (name, contents) in names.iter().zip(&before) {
        assert_eq!((&ssm.contents(name), ssm.history(name).len()), (contents, 1), "{name}");
    }
    let made = ssm.history("/app/made");
    let shape = (made.len(), &made[0]["Type"], made[0]["Value"].as_str().unwrap().len());
    assert_eq!((shape, ssm.early_creates()), ((1, &json!("SecureString"), 40), 0));
    let puts = site.take_writes().into_iter().filter(|it| it.operation == "PutParameter");
    assert_eq!(
        puts.count(),
        names.len() + 2,
        "one each, one for the new one, and the throttled one"
    );

    let told = notice(&ran, "recreated", FULL);
    for part in ["ARN are unchanged", "labels", "its older versions", "its version number (2)"] {
        assert!(told.contains(part), "{told}");
    }
    notice(&ran, "recreated", "/app/lost-reply");
    for (name, block) in [
        ("ssm:foo", "to = aws_ssm_parameter.foo\n  id = \"foo\""),
        ("ssm:/app/full", "to = aws_ssm_parameter.app_full\n  id = \"/app/full\""),
    ] {
        let shown = shell.run(&format!("status {name}")).exits(0).stdout;
        assert!(shown.contains(block), "{shown}");
    }
    site.run(0);
    assert_eq!(shell.run("verify --json").exits(0).json()["opened"], names.len() + 1);
    site.assert_no_writes();
}
