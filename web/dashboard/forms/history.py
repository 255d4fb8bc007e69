"""The History page's search."""

from django import forms

from api.times import time_span
from web.dashboard.forms.fields import ParsedField


class TimeSpanForm(forms.Form):
    time = ParsedField("time", parse=time_span)
