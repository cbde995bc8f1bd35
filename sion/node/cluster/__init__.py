"""Validators on several machines, ordered by etcd."""
