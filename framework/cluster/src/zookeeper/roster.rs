//! Joining, reading who is in the cluster, and electing its primary node.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use stoplog_framework::cluster::{ClusterError, Member, Roster, Standing};
use zookeeper_client::{Acls, CreateMode, Error, MultiWriteError};

use super::{LIVE, MEMBERS, PERSISTENT, PRIMARY, Session, failure};

#[derive(Serialize, Deserialize)]
struct Claim {
    id: String,
    session: i64,
}

/// Whether a node could be marked as live.
pub(super) enum Presence {
    Marked,
    /// A node with the same id is live at this place.
    TakenBy(String),
}

impl Session<'_> {
    fn sealed(&self, path: &str, value: &impl Serialize) -> Result<Vec<u8>, ClusterError> {
        self.ensemble.credential.seal(path, serde_json::to_vec(value).unwrap_or_default())
    }

    fn opened<T: DeserializeOwned>(&self, path: &str, data: Vec<u8>) -> Result<T, ClusterError> {
        let unreadable = |cause| ClusterError::Refused(format!("{path} is unreadable: {cause}"));
        serde_json::from_slice(&self.ensemble.credential.open(path, data)?).map_err(unreadable)
    }

    /// If ZooKeeper has no members, gives it those that this node knew. Were they missing for a
    /// moment, the nodes would take each other for removed.
    pub(super) fn restore_members(&self, known: &[Member]) -> Result<(), ClusterError> {
        if known.is_empty() || !self.ask(self.client.list_children(MEMBERS))?.is_empty() {
            return Ok(());
        }
        let mut writer = self.client.new_multi_writer();
        for member in known {
            let path = format!("{MEMBERS}/{}", member.id);
            writer.add_create(&path, &self.sealed(&path, member)?, &PERSISTENT).map_err(failure)?;
        }
        let created = async { writer.commit().await.map_err(Error::from) };
        self.ask_unless(&[Error::NodeExists], created).map(drop)
    }

    /// Replaces a member with what `change` makes of it. `None` is one that is absent.
    fn change_member(
        &self,
        id: &str,
        change: impl Fn(Option<Member>) -> Result<Option<Member>, ClusterError>,
    ) -> Result<(), ClusterError> {
        let (client, path) = (&self.client, &*format!("{MEMBERS}/{id}"));
        let races = [Error::NoNode, Error::NodeExists, Error::BadVersion];
        loop {
            self.catch_up(path)?;
            let (data, stat) = self.ask_unless(&[Error::NoNode], client.get_data(path))?.unzip();
            let before = data.map(|data| self.opened::<Member>(path, data)).transpose()?;
            let (after, version) = (change(before.clone())?, stat.map(|stat| stat.version));
            let done = match (after.as_ref().map(|it| self.sealed(path, it)).transpose()?, version)
            {
                _ if after == before => return Ok(()),
                (None, _) => self.ask_unless(&races, client.delete(path, version))?,
                (Some(data), None) => {
                    self.ask_unless(&races, client.create(path, &data, &PERSISTENT))?.map(drop)
                }
                (Some(data), _) => {
                    self.ask_unless(&races, client.set_data(path, &data, version))?.map(drop)
                }
            };
            if done.is_some() {
                return Ok(());
            }
        }
    }

    /// Makes the node a member, or gives the member its present address.
    pub(super) fn register(&self, own: &Member) -> Result<(), ClusterError> {
        self.change_member(&own.id, |known| {
            let standing = known.map(|known| known.standing).unwrap_or_default();
            Ok(Some(Member { standing, ..own.clone() }))
        })
    }

    pub(super) fn set_standing(
        &self,
        id: &str,
        from: &[Standing],
        to: Option<Standing>,
    ) -> Result<(), ClusterError> {
        self.change_member(id, |known| match known {
            Some(known) if from.contains(&known.standing) => {
                Ok(to.map(|standing| Member { standing, ..known }))
            }
            known => Ok(known),
        })
    }

    /// Marks the node as live at `place`. A mark with the same place is from its own earlier life.
    pub(super) fn mark_live(&self, id: &str, place: &str) -> Result<Presence, ClusterError> {
        let (client, path) = (&self.client, &*format!("{LIVE}/{id}"));
        let (data, options) =
            (self.sealed(path, &place)?, CreateMode::Ephemeral.with_acls(Acls::creator_all()));
        while self.ask_unless(&[Error::NodeExists], client.create(path, &data, &options))?.is_none()
        {
            let Some((data, stat)) = self.ask_unless(&[Error::NoNode], client.get_data(path))?
            else {
                continue;
            };
            match self.opened::<String>(path, data)? {
                _ if stat.ephemeral_owner == client.session_id().0 => break,
                other if other != place => return Ok(Presence::TakenBy(other)),
                _ => drop(self.ask_unless(&[Error::NoNode], client.delete(path, None))?),
            }
        }
        Ok(Presence::Marked)
    }

    /// Reads the roster. If it has no primary node and this one can be that, it stands for election.
    pub(super) fn roster(&self, own_id: &str) -> Result<Roster, ClusterError> {
        loop {
            let roster = self.read_roster()?;
            if roster.primary.is_some() || !roster.member(own_id).is_some_and(Member::is_available)
            {
                return Ok(roster);
            }
            let claim = Claim { id: own_id.to_owned(), session: self.client.session_id().0 };
            let (data, mut writer) =
                (self.sealed(PRIMARY, &claim)?, self.client.new_multi_writer());
            writer.add_set_data(PRIMARY, &data, Some(roster.epoch as i32)).map_err(failure)?;
            writer.add_check_version(&format!("{LIVE}/{own_id}"), -1).map_err(failure)?;
            match self.wait(writer.commit()) {
                Err(MultiWriteError::RequestFailed { source }) => return Err(failure(source)),
                Err(MultiWriteError::OperationFailed { source: Error::BadVersion, .. }) | Ok(_) => {
                }
                Err(MultiWriteError::OperationFailed { source, .. }) => {
                    return Err(failure(source));
                }
            }
        }
    }

    fn read_roster(&self) -> Result<Roster, ClusterError> {
        let client = &self.client;
        self.catch_up(MEMBERS)?;
        // First, so that whoever it names is not missed among the live for having only just come.
        let (claim, stat) = self.ask(client.get_data(PRIMARY))?;
        let (live, mut ids) =
            (self.ask(client.list_children(LIVE))?, self.ask(client.list_children(MEMBERS))?);
        ids.sort();
        let paths = Vec::from_iter(ids.iter().map(|id| format!("{MEMBERS}/{id}")));
        // The requests all go out before the first answer is waited for.
        let answers = Vec::from_iter(paths.iter().map(|path| client.get_data(path)));
        let mut roster =
            Roster { epoch: stat.version as u64, is_current: true, ..Roster::default() };
        for (path, answer) in paths.iter().zip(answers) {
            if let Some((data, _)) = self.ask_unless(&[Error::NoNode], answer)? {
                let member: Member = self.opened(path, data)?;
                roster.members.push(Member { is_live: live.contains(&member.id), ..member });
            }
        }
        if !claim.is_empty() {
            let Claim { id, session } = self.opened(PRIMARY, claim)?;
            let mark = self.ask(client.check_stat(&format!("{LIVE}/{id}")))?;
            let holds = mark.is_some_and(|mark| mark.ephemeral_owner == session)
                && roster.member(&id).is_some_and(Member::is_available);
            roster.primary = holds.then_some(id);
        }
        Ok(roster)
    }
}
