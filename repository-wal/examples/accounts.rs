//! Account balances that survive a power cut. Each run makes another transfer.
//!
//! `cargo run -p stoplog-repository-wal --example accounts -- DIRECTORY`

use stoplog_repository_wal::{Commit, DecodeError, Options, Record, Wal, WalError};

#[derive(Debug, Clone)]
struct Account {
    owner: String,
    cents: i64,
}

const MALFORMED: DecodeError = DecodeError("it is not an account");

impl Record for Account {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.cents.to_le_bytes());
        out.extend(self.owner.bytes());
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let (cents, owner) = bytes.split_first_chunk().ok_or(MALFORMED)?;
        Ok(Self { owner: String::decode(owner)?, cents: i64::from_le_bytes(*cents) })
    }

    fn heap_size(&self) -> usize {
        size_of::<Self>() + self.owner.len()
    }

    /// A delta is an amount to add, so the owner is journaled only once.
    fn encode_delta(&self, earlier: &Self, out: &mut Vec<u8>) {
        out.extend((self.cents - earlier.cents).to_le_bytes());
    }

    fn apply_delta(&mut self, delta: &[u8]) -> Result<(), DecodeError> {
        let amount = i64::from_le_bytes(delta.try_into().map_err(|_| MALFORMED)?);
        let balance = self.cents.checked_add(amount).filter(|cents| *cents >= 0);
        self.cents = balance.ok_or(DecodeError("the balance would be out of range"))?;
        Ok(())
    }
}

/// Changes both accounts or neither. Patches apply under the log's lock, so threads may race.
fn transfer(wal: &Wal<Account>, from: u64, to: u64, cents: i64) -> Result<(), WalError> {
    let mut commit = Commit::new();
    commit.patch(to, |delta| delta.extend(cents.to_le_bytes()));
    commit.patch(from, |delta| delta.extend((-cents).to_le_bytes()));
    wal.commit(&mut commit).map(drop)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = std::env::args_os().nth(1).ok_or("name a directory for the accounts")?;
    let wal: Wal<Account> = Options::new(directory).open()?;
    if wal.stats().records == 0 {
        let mut commit = Commit::new();
        commit.put(1, Account { owner: "checking".into(), cents: 10_000 });
        commit.put(2, Account { owner: "savings".into(), cents: 0 });
        wal.commit(&mut commit)?;
    }
    match transfer(&wal, 1, 2, 4_000) {
        Err(WalError::BadPatch(..)) => println!("refused: not enough money"),
        result => result?,
    }
    for (_, account) in wal.records() {
        println!("{}: {} cents", account.owner, account.cents);
    }
    Ok(wal.close()?)
}
