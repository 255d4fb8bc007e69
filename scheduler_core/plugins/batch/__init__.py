"""Coscheduling, FairShare and Quota: the plugins that schedule gangs, Volcano's queues and Kueue's."""
