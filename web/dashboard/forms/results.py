"""The hidden fields of the buttons on a result and on a fix."""

from django import forms


class OverwriteForm(forms.Form):
    overwrite = forms.IntegerField(label="overwrite", required=False, min_value=0, max_value=2**62)


class SavedFixForm(forms.Form):
    """Names one of the fixes that a saved result has for a pod."""

    analysis = forms.IntegerField(label="analysis", min_value=0, max_value=2**62)
    number = forms.IntegerField(label="number", min_value=0)
