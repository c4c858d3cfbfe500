"""The code that runs a call in its job. It is private, and travels with the call under the name `baton_call`.

It may import only the standard library and cloudpickle, which travels with it.
"""
