"""Runs the inbox's rows, whatever their kind.

The `Dispatcher` claims due rows and starts a worker for each. The worker builds a frozen
`WorkContext`, checks that the work may run, and supervises its `Handler`. Work ends in one of three
ways: it finishes and leaves the inbox, it is parked to wait, or it is taken away and `Superseded`.

What must always hold:

- Every write for a piece of work goes through its `Claim`, whose fence lets a commit happen at most
  once, and never from a node that has lost the row.
- A commit goes through even if its caller is cancelled, and commits keep their order.
- Work leaves the inbox in the same commit that posts its answer or its notice.
- Work that waits is parked in the store. It holds no worker, slot or memory.
"""
