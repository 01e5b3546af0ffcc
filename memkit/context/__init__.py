"""What an agent is given beside its task: conditions, memory systems and corpora."""
