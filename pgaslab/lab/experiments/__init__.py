"""Measurements that stand beside a model: litmus trials, false sharing, and scaling.

May import the rest of `lab`, `models`, `probes`, `host` and what lies below them. A result gets
its chart from `views` only when it is shown, as `Run.report` does.
"""
