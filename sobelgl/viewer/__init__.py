"""The window. `loop` runs it: a feed gives frames, input changes the state, `drawing` shows both.

state/    everything about the view, as plain data, and what keys and mouse do to it
feeds/    where frames come from: files, or a program's arrays
tasks/    what takes more than one frame's time: playback, auto values, focus, saving
drawing/  the picture, through the pixel buffer, and the bars around it
"""
