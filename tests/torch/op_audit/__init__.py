"""Compares what the engine believes of each op and spelling with what PyTorch does.

It runs PyTorch's own sample calls, calls made from schemas and a list of corner cases on real CPU
tensors, and asks the engine about each, with types and without. Kernels for GPUs alone and the
collectives do not run.

    It watches                                     And fails on
    the arguments' versions, bytes and storages    an undeclared write or `reshapes`
    the results' storages                          an undeclared alias, or a false certain one
    the results' identity                          a missing or false `returns_argument`
    the random generator                           an undeclared draw
    saved-tensor hooks                             an undeclared save, or a false `detaches`
    runs under autocast and with other strides     a missing `autocasts` or `reads_strides`
    the aten call, `matches`, exchanged operands   a spelling or equality with another result

For a deeper audit, give it more samples of each callee:

    cd tests/torch && python -m op_audit ../../build/op_facts findings.json 40
"""
