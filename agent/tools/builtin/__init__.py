"""The toolsets that come with Sluice: `files`, `terminal`, `web` and `skills`.

Each is a class whose public methods are its tools. Their docstrings go to the model with every
request, so they are short on purpose.

The model chooses the arguments, so each toolset has a guard that must always hold:

- Files are opened only through a `Folder`, which no path or link can leave. The `Workspace` chooses
  each caller's folder, and hides Sluice's own files in it.
- A command runs only once approved, and inside the `sandbox` unless the operator has waived it.
- A page is fetched only from an address that `addresses` has checked, at every redirect.
"""
