use std::collections::BTreeMap;
use std::sync::Arc;

use undrift_aws::SecretsManager;
use undrift_core::{FaultKind, Observation, SecretId};
use undrift_engine::ports::Store;
use undrift_sim::Cloud;
use undrift_tests::account::Account;
use undrift_tests::id;
use undrift_tests::scene::PROTECT;

/// What the contract needs done to a store from outside.
trait People {
    async fn make(&self, name: &str);
    async fn rotate(&self, name: &str);
    async fn delete(&self, name: &str);
    /// Returns once the name is free.
    async fn purge(&self, name: &str);
}

impl People for Arc<Cloud> {
    async fn make(&self, name: &str) {
        self.create(name, Some("first"), PROTECT);
    }

    async fn rotate(&self, name: &str) {
        self.put_value(name, "second");
    }

    async fn delete(&self, name: &str) {
        self.schedule_deletion(name);
    }

    async fn purge(&self, name: &str) {
        self.force_delete(name);
        tokio::time::advance(std::time::Duration::from_mins(1)).await;
    }
}

impl People for Account {
    async fn make(&self, name: &str) {
        self.create(name, "first", PROTECT).await;
    }

    async fn rotate(&self, name: &str) {
        self.secrets()
            .put_secret_value()
            .secret_id(name)
            .secret_string("second")
            .send()
            .await
            .unwrap();
    }

    async fn delete(&self, name: &str) {
        self.schedule_deletion(name).await;
    }

    async fn purge(&self, name: &str) {
        self.force_delete(name).await;
    }
}

async fn list(store: &dyn Store) -> BTreeMap<SecretId, Observation> {
    let (mut all, mut cursor) = (BTreeMap::new(), None);
    loop {
        let page = store.list(cursor.as_deref()).await.unwrap();
        all.extend(page.items);
        cursor = page.next;
        if cursor.is_none() {
            return all;
        }
    }
}

async fn contract(store: &dyn Store, people: &impl People) {
    // The name ends like an ARN does, and is the start of another.
    let (name, secret) = ("prod/db-backup", id("prod/db-backup"));
    assert_eq!(store.observe(&secret).await, Observation::Gone);
    people.make(name).await;
    assert_eq!(store.observe(&id("prod/db")).await, Observation::Gone);

    let Observation::Live(first) = store.observe(&secret).await else { panic!("not live") };
    assert_eq!((first.tags["undrift"].as_str(), &first.owner), ("protect", &None));
    people.rotate(name).await;
    let Observation::Live(second) = store.observe(&secret).await else { panic!("not live") };
    assert!(second.identity == first.identity && second.changed >= first.changed);
    assert!(first.version.is_some() && second.version.is_some() && second.version != first.version);
    assert_eq!(list(store).await[&secret], Observation::Live(second.clone()));

    people.delete(name).await;
    let deleted = store.observe(&secret).await;
    assert!(matches!(deleted, Observation::Recoverable { stamp: Some(_), .. }), "{deleted:?}");
    assert!(
        deleted.secret().is_some_and(|it| it.tags == first.tags && it.changed >= second.changed)
    );
    assert_eq!(list(store).await[&secret], deleted);

    store.recover(&secret, &first.identity).await.unwrap();
    let Observation::Live(back) = store.observe(&secret).await else { panic!("not restored") };
    assert_eq!((&back.identity, &back.version), (&second.identity, &second.version));
    // Stores differ on whether a second recovery is an error, and it never harms.
    let again = store.recover(&secret, &first.identity).await;
    assert!(again.err().is_none_or(|fault| fault.kind == FaultKind::Conflict));

    people.purge(name).await;
    assert_eq!(store.observe(&secret).await, Observation::Gone);
    assert_eq!(
        store.recover(&secret, &first.identity).await.unwrap_err().kind,
        FaultKind::Conflict
    );
    people.make(name).await;
    let namesake = store.observe(&secret).await;
    assert_ne!(namesake.secret().unwrap().identity, first.identity);

    for number in 0..110 {
        people.make(&format!("many/{number}")).await;
    }
    assert!(store.list(None).await.unwrap().next.is_some());
    assert_eq!(list(store).await.len(), 111);
}

#[tokio::test(start_paused = true)]
async fn simulated() {
    let cloud = Cloud::new(1);
    contract(&*cloud, &cloud).await;
}

#[tokio::test]
async fn secrets_manager_on_moto() {
    let account = Account::on_moto().await;
    contract(&SecretsManager::new(&account.sdk()), &account).await;
}
