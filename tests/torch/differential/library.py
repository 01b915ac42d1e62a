"""Rewrites graph text as `rewright opt` does, but with rules that are compiled only once."""

import ctypes
import functools
from ctypes import POINTER, c_bool, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

STAGES = ("pre_grad", "joint", "post_grad")
MUTATIONS = (None, "barrier", "precise", "off")

_HANDLE = c_void_p
_COUNTS = (c_char_p, _HANDLE, c_size_t, POINTER(c_uint64))
# The result and the parameters of each function of rewright.h that is used here.
_FUNCTIONS = {
    "context_new": (_HANDLE,),
    "context_messages": (c_char_p, _HANDLE),
    "context_clear": (None, _HANDLE),
    "rules_new": (_HANDLE, _HANDLE),
    "rules_add_file": (c_bool, _HANDLE, _HANDLE, c_char_p),
    "rules_set_param_text": (c_bool, _HANDLE, _HANDLE, c_char_p, c_char_p),
    "rules_disable": (c_bool, _HANDLE, _HANDLE, c_char_p),
    "rules_compile": (c_bool, _HANDLE, _HANDLE, c_void_p, c_void_p),
    "pipeline_new": (_HANDLE, _HANDLE),
    "pipeline_configure": (c_bool, _HANDLE, _HANDLE, c_int, c_int, c_uint),
    "pipeline_add_rules": (c_bool, _HANDLE, _HANDLE, c_int, _HANDLE),
    "pipeline_run": (_HANDLE, _HANDLE, _HANDLE, c_int, _HANDLE, c_void_p, c_void_p),
    "graph_read": (_HANDLE, _HANDLE, c_char_p, c_char_p, c_size_t, c_size_t),
    "graph_write": (c_char_p, _HANDLE, _HANDLE, c_void_p),
    "graph_free": (None, _HANDLE),
    "result_fired": _COUNTS,
    "result_refused": _COUNTS,
    "result_free": (None, _HANDLE),
}


class LibraryError(Exception):
    pass


@functools.cache
class Library:
    """The shared library at `path`. It and its pipelines last as long as the process."""

    def __init__(self, path):
        self.loaded = ctypes.CDLL(path)
        for name, (result, *parameters) in _FUNCTIONS.items():
            function = getattr(self.loaded, f"rw_{name}")
            function.restype, function.argtypes = result, parameters
        self.context = self.loaded.rw_context_new()
        self.pipeline = functools.cache(self._pipeline)

    def call(self, name, *arguments):
        self.loaded.rw_context_clear(self.context)
        encoded = (each.encode() if isinstance(each, str) else each for each in arguments)
        if result := getattr(self.loaded, f"rw_{name}")(self.context, *encoded):
            return result
        raise LibraryError(self.loaded.rw_context_messages(self.context).decode())

    def _pipeline(self, rule_set, stage, mode):
        rules = self.call("rules_new")
        for file in rule_set.files_for_text():
            self.call("rules_add_file", rules, str(file))
        for name, value in rule_set.params:
            self.call("rules_set_param_text", rules, name, str(value))
        for name in rule_set.disabled:
            self.call("rules_disable", rules, name)
        self.call("rules_compile", rules, None, None)
        pipeline = self.call("pipeline_new")
        self.call("pipeline_configure", pipeline, STAGES.index(stage), MUTATIONS.index(mode), 0)
        self.call("pipeline_add_rules", pipeline, STAGES.index(stage), rules)
        return pipeline

    def rewrite(self, text, rule_set, stage, mode):
        """The new text, and the counts of what fired and was refused."""
        pipeline = self.pipeline(rule_set, stage, mode)
        graph = self.call("graph_read", "graph", text, len(text.encode()), 0)
        result = None
        try:
            result = self.call("pipeline_run", pipeline, STAGES.index(stage), graph, None, None)
            fired = _counts(self.loaded.rw_result_fired, result)
            refused = _counts(self.loaded.rw_result_refused, result)
            return self.call("graph_write", graph, None).decode() if fired else text, fired, refused
        finally:
            self.loaded.rw_result_free(result)
            self.loaded.rw_graph_free(graph)


def _counts(function, result):
    counts, count = {}, c_uint64()
    while name := function(result, len(counts), count):
        counts[name.decode()] = count.value
    return counts
