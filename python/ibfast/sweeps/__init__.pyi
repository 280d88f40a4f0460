from ._isolation import one_thread as one_thread
from ._outcome import Deferred as Deferred
from ._reading import read_folder as read_folder
from ._sweep import sweep as sweep
from ._work import Batching as Batching
