// A new token's page is the reply to a POST. After this, a reload asks for the list and does not post again.

if (document.getElementById("secret")) history.replaceState(null, "", location.href);
