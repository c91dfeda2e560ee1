"""Tables in folders of shards, in Arrow and in files of tokens."""
