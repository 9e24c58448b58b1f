//! What a release must keep true: its README, its links and its database.
